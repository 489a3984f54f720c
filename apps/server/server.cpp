#include "server.h"

#include <malloc.h>
#include <semaphore.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "base/letter_case.h"
#include "http/http_server.h"
#include "routes.h"

namespace idaten::server {
namespace {

enum class Phase { Loading, Serving, Draining };

std::atomic<Phase> phase = Phase::Loading;
sem_t drain_requested;

void on_signal(int /*signal*/) {
  const Phase before = phase.exchange(Phase::Draining);
  if (before != Phase::Serving) {
    std::_Exit(before == Phase::Loading ? EXIT_SUCCESS : EXIT_FAILURE);
  }
  sem_post(&drain_requested);
}

void handle_signals() {
  sem_init(&drain_requested, 0, 0);
  std::signal(SIGPIPE, SIG_IGN);  // The log's reader may leave.
  std::signal(SIGTERM, on_signal);
  // A shell has its background jobs ignore Ctrl-C.
  if (std::signal(SIGINT, on_signal) == SIG_IGN) {
    std::signal(SIGINT, SIG_IGN);
  }
}

// glibc gives threads up to eight heaps for each core, and each keeps what its largest request
// took. Two are enough, since workers do not allocate. Large blocks go back to the system.
void bound_heaps() {
#ifdef __GLIBC__
  mallopt(M_ARENA_MAX, 2);
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 8 << 20);
#endif
}

}  // namespace

struct Server::State {
  State(AccessPolicy access, Listener listener, const ServerOptions& options)
      : url(listener.url),
        drain_seconds(options.drain_seconds),
        router(std::move(access)),
        http(std::move(listener), options.limits,
             [this](HttpExchange& exchange) { router.handle(exchange); }) {}

  std::string url;
  double drain_seconds;
  Router router;
  HttpServer http;
};

Server::Server(const ServerOptions& options) {
  bound_heaps();
  handle_signals();
  const std::string host = lowered(options.host);
  AccessPolicy access(options.access, host);
  state_ = std::make_unique<State>(std::move(access), Listener(host, options.port), options);
  if (const size_t limit = state_->http.connection_limit(); limit < options.limits.connections) {
    std::fprintf(stderr, "warning: the limit on open files allows only %zu connections\n", limit);
  }
}

Server::~Server() = default;

const std::string& Server::url() const {
  return state_->url;
}

void Server::run(const ServedModel& model) {
  phase = Phase::Serving;
  state_->router.set_model(model);
  while (sem_wait(&drain_requested) != 0) {
  }
  state_->http.drain();
  std::fputs("Finishing the requests under way; a second signal ends them.\n", stderr);
  if (const size_t left = state_->http.wait_until_drained(state_->drain_seconds); left > 0) {
    std::fprintf(stderr, "error: --drain-timeout has passed; requests cut off: %zu\n", left);
    std::_Exit(EXIT_FAILURE);
  }
}

}  // namespace idaten::server
