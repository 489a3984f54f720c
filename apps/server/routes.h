// From a request to its handler, past the checks, and on to the log and the metrics.
#pragma once

#include <atomic>

#include "http/access.h"
#include "http/connection.h"
#include "metrics.h"

namespace idaten::server {

struct Backend;

class Router {
 public:
  explicit Router(AccessPolicy access) : access_(std::move(access)) {}

  // Until then, what needs the model gets a 503. It must outlive every call of handle().
  void set_backend(Backend& backend) { backend_ = &backend; }
  // Any thread may call it.
  void handle(HttpExchange& exchange);

 private:
  struct Route;

  static const Route* find_route(std::string_view path);
  void dispatch(HttpExchange& exchange, const Route* route) const;
  Backend& backend() const;
  template <void (*handler)(Backend&, Exchange&)>
  void call(HttpExchange& exchange) const;
  void page(HttpExchange& exchange) const;
  void health(HttpExchange& exchange) const;
  void metrics(HttpExchange& exchange) const;

  AccessPolicy access_;
  Metrics metrics_;
  std::atomic<Backend*> backend_ = nullptr;
};

}  // namespace idaten::server
