#include "http/socket.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "base/stopwatch.h"
#include "base/system_error.h"

namespace idaten::server {
namespace {

union Address {
  sockaddr_in6 v6;
  sockaddr_in v4;
  sockaddr any;

  bool is_v6() const { return any.sa_family == AF_INET6; }
  socklen_t size() const { return is_v6() ? sizeof(v6) : sizeof(v4); }
  in_port_t& port() { return is_v6() ? v6.sin6_port : v4.sin_port; }
  bool is_loopback() const {
    return is_v6() ? IN6_IS_ADDR_LOOPBACK(&v6.sin6_addr)
                   : ntohl(v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  }
};

std::optional<Address> parse_address(std::string_view host) {
  const bool has_brackets = host.starts_with('[') && host.ends_with(']');
  const std::string text(has_brackets ? host.substr(1, host.size() - 2) : host);
  Address address{};
  if (inet_pton(AF_INET6, text.c_str(), &address.v6.sin6_addr) == 1) {
    address.any.sa_family = AF_INET6;
  } else if (!has_brackets && inet_pton(AF_INET, text.c_str(), &address.v4.sin_addr) == 1) {
    address.any.sa_family = AF_INET;
  } else {
    return std::nullopt;
  }
  return address;
}

std::string with_port(const std::string& host, uint16_t port) {
  const bool needs_brackets = host.find(':') != std::string::npos && !host.starts_with('[');
  return needs_brackets ? formatted("[{}]:{}", host, port) : formatted("{}:{}", host, port);
}

// Fills in a port of 0. A failure leaves its reason in errno.
bool start_listening(const Socket& socket, Address& address) {
  const int descriptor = socket.descriptor();
  if (descriptor < 0) {
    return false;
  }
  const auto set = [&](int level, int option, int value) {
    setsockopt(descriptor, level, option, &value, sizeof(value));
  };
  set(SOL_SOCKET, SO_REUSEADDR, 1);
  set(IPPROTO_TCP, TCP_NODELAY, 1);  // Accepted sockets inherit it.
  if (address.is_v6()) {
    set(IPPROTO_IPV6, IPV6_V6ONLY, 0);
  }
  socklen_t size = address.size();
  return bind(descriptor, &address.any, size) == 0 && listen(descriptor, SOMAXCONN) == 0 &&
         getsockname(descriptor, &address.any, &size) == 0;
}

bool should_retry() {
  return errno == EAGAIN || errno == EINTR;
}

}  // namespace

Socket::~Socket() {
  if (descriptor_ >= 0) {
    close(descriptor_);
  }
}

bool Socket::wait_for(short events, double deadline) const {
  pollfd entry = {.fd = descriptor_, .events = events};
  for (double left = 0; (left = deadline - steady_seconds()) > 0;) {
    if (poll(&entry, 1, static_cast<int>(std::ceil(left * 1000))) > 0) {
      return true;
    }
  }
  return false;
}

std::optional<size_t> Socket::read(std::span<char> buffer, double deadline) const {
  while (wait_for(POLLIN, deadline)) {
    const ssize_t count = recv(descriptor_, buffer.data(), buffer.size(), 0);
    if (count >= 0 || !should_retry()) {
      return std::max<ssize_t>(count, 0);
    }
  }
  return std::nullopt;
}

bool Socket::write(std::string_view bytes, double deadline) const {
  while (!bytes.empty()) {
    const ssize_t count = send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (!should_retry() || !wait_for(POLLOUT, deadline)) {
      return false;
    }
  }
  return true;
}

bool Socket::is_open() const {
  pollfd entry = {.fd = descriptor_, .events = POLLRDHUP};
  return poll(&entry, 1, 0) <= 0;
}

void Socket::finish_writing() const {
  shutdown(descriptor_, SHUT_WR);
}

void Socket::cut() const {
  shutdown(descriptor_, SHUT_RDWR);
}

HostKind kind_of_host(std::string_view host) {
  if (const std::optional<Address> address = parse_address(host)) {
    return address->is_loopback() ? HostKind::Loopback : HostKind::Address;
  }
  return host == "localhost" ? HostKind::Loopback : HostKind::Name;
}

Listener::Listener(const std::string& host, uint16_t port) {
  const bool is_localhost = host == "localhost";
  for (const std::string& name :
       is_localhost ? std::vector<std::string>{"127.0.0.1", "::1"} : std::vector{host}) {
    std::optional<Address> address = parse_address(name);
    if (!address) {
      fail(ErrorCode::InvalidArgument, "--host: \"{}\" is neither an IP address nor localhost",
           host);
    }
    address->port() = htons(port);
    Socket socket(::socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (start_listening(socket, *address)) {
      port = ntohs(address->port());
      sockets.push_back(std::move(socket));
    } else if (errno == EADDRINUSE) {
      fail(ErrorCode::Io, "{} is in use; choose another --port", with_port(name, port));
    } else if (sockets.empty()) {  // Otherwise this is localhost on a machine without IPv6.
      fail_with_errno("cannot listen on " + with_port(name, port));
    }
  }
  url = "http://" + with_port(host, port);
}

size_t allow_descriptors(size_t wanted) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_cur < wanted) {
    limit.rlim_cur = std::min<rlim_t>(wanted, limit.rlim_max);
    setrlimit(RLIMIT_NOFILE, &limit);
    getrlimit(RLIMIT_NOFILE, &limit);
  }
  return std::min<rlim_t>(wanted, limit.rlim_cur);
}

}  // namespace idaten::server
