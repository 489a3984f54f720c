// A server's life: it listens at once, gets its model later, and drains at a signal.
#pragma once

#include <memory>
#include <string>

#include "http/access.h"
#include "http/limits.h"

namespace idaten::server {

struct ServedModel;

struct ServerOptions {
  std::string host = "127.0.0.1";
  size_t port = 8080;
  AccessOptions access;
  Limits limits;
  double drain_seconds = 30;
};

// It sets the process's signal handlers and allocator, so there is one, made before any worker.
class Server {
 public:
  // From here on it answers, and SIGTERM or SIGINT ends the process at once.
  explicit Server(const ServerOptions& options);
  ~Server();

  const std::string& url() const;
  // Returns after a signal, when the last request has ended. After a second signal, or a drain that
  // takes too long, it ends the process with status 1.
  void run(const ServedModel& model);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace idaten::server
