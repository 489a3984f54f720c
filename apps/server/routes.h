// From a request to its handler, past the checks, and on to the log and the metrics.
#pragma once

#include <atomic>
#include <optional>

#include "http/access.h"
#include "http/connection.h"
#include "metrics.h"
#include "models/embedding_config.h"

namespace idaten::server {

struct Backend;
struct EmbeddingBackend;
struct ServedModel;

class Router {
 public:
  explicit Router(AccessPolicy access) : access_(std::move(access)) {}

  // Until then, what needs the model gets a 503. It must outlive every call of handle().
  void set_model(const ServedModel& model) { model_ = &model; }
  // Any thread may call it.
  void handle(HttpExchange& exchange);

 private:
  struct Route;

  static const Route* find_route(std::string_view path);
  void dispatch(HttpExchange& exchange, const Route* route) const;
  const ServedModel& model() const;
  // For a request that the model can take now. Without a kind, any model can.
  const ServedModel& admit(const HttpExchange& exchange,
                           std::optional<models::ModelKind> kind) const;
  template <void (*handler)(Backend&, Exchange&)>
  void call(HttpExchange& exchange) const;
  template <void (*handler)(EmbeddingBackend&, Exchange&), models::ModelKind kind>
  void call_embedder(HttpExchange& exchange) const;
  void describe_model(HttpExchange& exchange) const;
  void page(HttpExchange& exchange) const;
  void health(HttpExchange& exchange) const;
  void metrics(HttpExchange& exchange) const;

  AccessPolicy access_;
  Metrics metrics_;
  std::atomic<const ServedModel*> model_ = nullptr;
};

}  // namespace idaten::server
