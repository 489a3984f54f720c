// Accepts connections, and gives each a thread.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

#include "http/connection.h"

namespace idaten::server {

class HttpServer {
 public:
  using Handler = std::function<void(HttpExchange&)>;

  // Every connection's thread inherits the CPUs that the caller may use now.
  HttpServer(Listener listener, const Limits& limits, Handler handler);
  // Cuts every connection, and waits for the handlers to notice.
  ~HttpServer();

  // Below the one asked for, if the limit on open files is.
  size_t connection_limit() const { return commons_.limits.connections; }
  // Stops accepting, and closes each connection once it has no request under way.
  void drain();
  // Returns how many requests are still under way after that time.
  size_t wait_until_drained(double seconds);

 private:
  struct Client {
    Client(Socket socket, Commons& commons) : connection(std::move(socket), commons) {}

    Connection connection;
    std::thread thread;
    std::optional<double> idle_since;  // Nothing while it has a request under way.
    bool is_cut = false;
  };
  using Clients = std::list<Client>;

  void accept_clients();
  bool admit(const Socket& listening);
  bool make_room(std::unique_lock<std::mutex>& lock);
  void attend(Client& client);
  bool begin_request(Client& client, HttpExchange& exchange);
  void end_request(Client& client);
  void remove(Clients::iterator client);
  static void cut(Client& client);

  Listener listener_;
  Commons commons_;
  Handler handler_;
  std::mutex mutex_;
  std::condition_variable changed_;
  Clients clients_;
  size_t requests_ = 0;
  std::thread finished_;  // The last to end. Each joins the one before, so none piles up.
  std::thread acceptor_;
};

}  // namespace idaten::server
