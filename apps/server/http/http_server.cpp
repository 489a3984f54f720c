#include "http/http_server.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cmath>

#include "base/stopwatch.h"

namespace idaten::server {
namespace {

using Seconds = std::chrono::duration<double>;

// Beyond the limit, so that a full server can still answer /health and say why it refuses.
constexpr size_t spare_connections = 16;
// For the model's files, downloads and the standard streams.
constexpr size_t other_descriptors = 48;
// A connection is not displaced before it has had this long to send its request.
constexpr double grace_seconds = 0.5;
// After the system has run out of threads, descriptors or memory.
constexpr Seconds pause(0.1);

Limits within_descriptors(Limits limits) {
  constexpr size_t reserved = spare_connections + other_descriptors;
  limits.connections =
      std::max(allow_descriptors(limits.connections + reserved), reserved + 1) - reserved;
  return limits;
}

}  // namespace

HttpServer::HttpServer(Listener listener, const Limits& limits, Handler handler)
    : listener_(std::move(listener)),
      commons_{within_descriptors(limits)},
      handler_(std::move(handler)),
      acceptor_(&HttpServer::accept_clients, this) {}

HttpServer::~HttpServer() {
  drain();
  std::unique_lock lock(mutex_);
  std::ranges::for_each(clients_, cut);
  changed_.wait(lock, [&] { return clients_.empty(); });
  if (finished_.joinable()) {
    finished_.join();
  }
}

void HttpServer::drain() {
  {
    const std::lock_guard lock(mutex_);
    if (commons_.draining.exchange(true)) {
      return;
    }
    std::ranges::for_each(listener_.sockets, &Socket::cut);
    for (Client& client : clients_) {
      if (client.idle_since) {
        cut(client);
      }
    }
  }
  changed_.notify_all();
  acceptor_.join();
}

size_t HttpServer::wait_until_drained(double seconds) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, Seconds(seconds), [&] { return requests_ == 0; });
  return requests_;
}

void HttpServer::cut(Client& client) {
  client.is_cut = true;
  client.connection.socket().cut();
}

void HttpServer::accept_clients() {
  std::vector<pollfd> entries;
  entries.reserve(listener_.sockets.size());
  for (const Socket& socket : listener_.sockets) {
    entries.push_back({.fd = socket.descriptor(), .events = POLLIN});
  }
  while (!commons_.draining) {
    if (poll(entries.data(), entries.size(), -1) < 0) {
      continue;
    }
    for (size_t index = 0; index < entries.size(); ++index) {
      if (entries[index].revents != 0 && !admit(listener_.sockets[index])) {
        std::this_thread::sleep_for(pause);
      }
    }
  }
}

// False if the system has run out of something.
bool HttpServer::admit(const Socket& listening) {
  std::unique_lock lock(mutex_);
  if (!make_room(lock)) {
    return true;
  }
  Socket socket(accept4(listening.descriptor(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (socket.descriptor() < 0) {
    return errno == EAGAIN || errno == ECONNABORTED;
  }
  try {
    Clients added;
    Client& client = added.emplace_back(std::move(socket), commons_);
    client.idle_since = steady_seconds();
    client.thread = std::thread([this, position = added.begin()] {
      attend(*position);
      remove(position);
    });
    clients_.splice(clients_.end(), added);
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

// Displaces the connection that has been idle longest, if need be. False once the server drains.
bool HttpServer::make_room(std::unique_lock<std::mutex>& lock) {
  while (!commons_.draining && clients_.size() >= connection_limit() + spare_connections) {
    Client& oldest = *std::ranges::min_element(
        clients_, {}, [](const Client& client) { return client.idle_since.value_or(HUGE_VAL); });
    if (!oldest.idle_since || oldest.is_cut) {
      changed_.wait(lock);
    } else if (const double left = *oldest.idle_since + grace_seconds - steady_seconds();
               left > 0) {
      changed_.wait_for(lock, Seconds(left));
    } else {
      cut(oldest);
    }
  }
  return !commons_.draining;
}

void HttpServer::attend(Client& client) {
  try {
    bool keeps_alive = true;
    while (keeps_alive && client.connection.wait_for_request()) {
      HttpExchange exchange(client.connection);
      if (!begin_request(client, exchange)) {
        return;
      }
      handler_(exchange);
      keeps_alive = exchange.finish();
      end_request(client);
      // A drain that has begun meanwhile saw it busy, and left it open.
      keeps_alive = keeps_alive && !commons_.draining;
      if (exchange.is_lost()) {
        return;
      }
    }
    if (!keeps_alive) {
      client.connection.linger();
    }
  } catch (...) {
    end_request(client);
  }
}

// False if the connection was cut while it was idle, or is about to be.
bool HttpServer::begin_request(Client& client, HttpExchange& exchange) {
  const std::lock_guard lock(mutex_);
  if (client.is_cut || commons_.draining) {
    return false;
  }
  client.idle_since.reset();
  exchange.is_over_limit = ++requests_ > connection_limit();
  return true;
}

void HttpServer::end_request(Client& client) {
  const std::lock_guard lock(mutex_);
  if (!client.idle_since) {
    client.idle_since = steady_seconds();
    --requests_;
    changed_.notify_all();
  }
}

void HttpServer::remove(Clients::iterator client) {
  std::unique_lock lock(mutex_);
  std::thread previous = std::exchange(finished_, std::move(client->thread));
  clients_.erase(client);
  changed_.notify_all();
  lock.unlock();
  if (previous.joinable()) {
    previous.join();
  }
}

}  // namespace idaten::server
