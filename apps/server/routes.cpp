#include "routes.h"

#include <algorithm>
#include <cstdio>
#include <ctime>

#include "apis/apis.h"
#include "base/error.h"
#include "containers/checks.h"
#include "page/page.h"

namespace idaten::server {
namespace {

// As nginx logs a client that left before the end of its response.
constexpr int client_gone = 499;

Dialect dialect_of(const Exchange& exchange) {
  return exchange.path().starts_with("/v1/messages") || exchange.header("anthropic-version")
             ? Dialect::Anthropic
             : Dialect::OpenAi;
}

// Of the exception that is being handled.
HttpError current_error() {
  try {
    throw;
  } catch (const HttpError& error) {
    return error;
  } catch (const Error& error) {
    const ErrorCode code = error.code();
    const bool is_callers = code == ErrorCode::InvalidArgument || code == ErrorCode::Unsupported ||
                            code == ErrorCode::ContextOverflow;
    return {is_callers ? 400 : 500, error.what()};
  } catch (const std::bad_alloc&) {
    return {503, "the server is out of memory"};
  } catch (const std::exception& error) {
    return {500, error.what()};
  }
}

void refuse(HttpExchange& exchange, const HttpError& error) {
  if (exchange.status() != 0) {
    exchange.abandon();
    return;
  }
  if (error.status == 429 || error.status == 503) {
    exchange.add_header("Retry-After", "1");
  }
  exchange.respond(error.status, "application/json", error_body(dialect_of(exchange), error));
}

// Only an allowed origin gets this far.
void answer_preflight(Exchange& exchange, std::string_view methods) {
  exchange.add_header("Allow", methods);
  exchange.add_header("Access-Control-Allow-Methods", methods);
  if (const auto headers = exchange.header("Access-Control-Request-Headers")) {
    exchange.add_header("Access-Control-Allow-Headers", *headers);
  }
  exchange.add_header("Access-Control-Max-Age", "600");
  exchange.respond(204, "", "");
}

// One short word of ASCII, so that a client cannot forge a field or a line, or drive a terminal.
std::string log_word(std::string_view text) {
  constexpr size_t longest = 100;
  std::string word = text.empty() ? "-" : "";
  for (const unsigned char byte : text.substr(0, longest)) {
    word += byte > ' ' && byte <= '~' ? std::string(1, byte) : formatted("%{:02X}", byte);
  }
  return text.size() > longest ? word + "..." : word;
}

// An error's message stays out, since it may quote the request.
void log(const Exchange& exchange, int status) {
  const std::time_t now = std::time(nullptr);
  std::tm time{};
  std::array<char, 32> stamp{};
  std::strftime(stamp.data(), stamp.size(), "%FT%TZ", gmtime_r(&now, &time));
  std::string line =
      formatted("{} {} {} {} seconds={:.3f}", stamp.data(), log_word(exchange.method()),
                log_word(exchange.path()), status, exchange.seconds());
  const Record& record = exchange.record;
  if (record.prompt_tokens != 0) {
    line += formatted(" prompt={} cached={} generated={}", record.prompt_tokens,
                      record.cached_tokens, record.generated_tokens);
  }
  if (record.first_token_seconds) {
    line += formatted(" first_token={:.3f}", *record.first_token_seconds);
  }
  if (!record.finish_reason.empty()) {
    line += " finish=" + record.finish_reason;
  }
  std::fputs((line + '\n').c_str(), stderr);
}

llm::SchedulerStatistics statistics_of(const ServedModel* model) {
  if (model == nullptr) {
    return {};
  }
  if (model->generation != nullptr) {
    return model->generation->service.statistics();
  }
  const auto [tokens, batches] = model->embedding->queue.statistics();
  llm::SchedulerStatistics statistics;
  statistics.prompt_tokens = tokens;
  statistics.passes = batches;
  return statistics;
}

}  // namespace

struct Router::Route {
  std::string_view path;  // A final * stands for anything.
  std::string_view method;
  void (Router::*handle)(HttpExchange&) const;
  bool is_public = false;
};

const Router::Route* Router::find_route(std::string_view path) {
  static constexpr Route routes[] = {
      {.path = "/", .method = "GET", .handle = &Router::page, .is_public = true},
      {.path = "/health", .method = "GET", .handle = &Router::health, .is_public = true},
      {"/metrics", "GET", &Router::metrics},
      {"/v1/models", "GET", &Router::describe_model},
      {"/v1/models/*", "GET", &Router::describe_model},
      {"/v1/chat/completions", "POST", &Router::call<chat_completions>},
      {"/v1/completions", "POST", &Router::call<completions>},
      {"/v1/responses", "POST", &Router::call<responses>},
      {"/v1/messages", "POST", &Router::call<messages>},
      {"/v1/messages/count_tokens", "POST", &Router::call<count_tokens>},
      {"/v1/embeddings", "POST", &Router::call_embedder<embeddings, models::ModelKind::Embedder>},
      {"/v1/rerank", "POST", &Router::call_embedder<rerank, models::ModelKind::Reranker>},
  };
  if (find_page_file(path) != nullptr) {
    path = "/";
  }
  const Route* found = std::ranges::find_if(routes, [&](const Route& route) {
    return route.path.ends_with('*') ? path.starts_with(route.path.substr(0, route.path.size() - 1))
                                     : path == route.path;
  });
  return found == std::end(routes) ? nullptr : found;
}

void Router::handle(HttpExchange& exchange) {
  const Route* route = find_route(exchange.path());
  exchange.add_header("Cache-Control", "no-store");
  exchange.add_header("X-Content-Type-Options", "nosniff");
  try {
    dispatch(exchange, route);
  } catch (...) {
    refuse(exchange, current_error());
  }
  const int status = exchange.status() == 0 || exchange.is_lost() ? client_gone : exchange.status();
  metrics_.count(route != nullptr ? route->path : "other", status, exchange.seconds(),
                 exchange.record);
  log(exchange, status);
}

void Router::dispatch(HttpExchange& exchange, const Route* route) const {
  access_.check_site(exchange);  // First, so that an allowed page can read any refusal.
  exchange.check();
  if (route == nullptr) {
    throw HttpError{404,
                    formatted("there is nothing at {}; the base URL ends in /v1 for OpenAI's "
                              "clients, and has no path for Anthropic's",
                              containers::printable(exchange.path())),
                    "", "unknown_url"};
  }
  const std::string_view method = exchange.method() == "HEAD" ? "GET" : exchange.method();
  const std::string_view methods = route->method == "GET" ? "GET, HEAD, OPTIONS" : "POST, OPTIONS";
  if (method == "OPTIONS") {
    answer_preflight(exchange, methods);
    return;
  }
  if (method != route->method) {
    exchange.add_header("Allow", methods);
    throw HttpError{405, formatted("{} takes {}", route->path, route->method)};
  }
  if (!route->is_public) {
    access_.check_key(exchange);
  }
  (this->*route->handle)(exchange);
}

const ServedModel& Router::model() const {
  const ServedModel* loaded = model_;
  if (loaded == nullptr) {
    throw HttpError{503, "the model is still loading", "", "model_loading"};
  }
  return *loaded;
}

const ServedModel& Router::admit(const HttpExchange& exchange,
                                 std::optional<models::ModelKind> kind) const {
  if (exchange.is_over_limit) {
    throw HttpError{429, "the requests under way are at the limit that --max-connections sets"};
  }
  const ServedModel& served = model();
  try {
    require_kind(served.kind, kind.value_or(served.kind));
  } catch (const Error& error) {
    throw HttpError{400, formatted("{}: {}", served.name, error.what()), "model",
                    "wrong_model_kind"};
  }
  return served;
}

template <void (*handler)(Backend&, Exchange&)>
void Router::call(HttpExchange& exchange) const {
  handler(*admit(exchange, models::ModelKind::Generator).generation, exchange);
}

template <void (*handler)(EmbeddingBackend&, Exchange&), models::ModelKind kind>
void Router::call_embedder(HttpExchange& exchange) const {
  handler(*admit(exchange, kind).embedding, exchange);
}

void Router::describe_model(HttpExchange& exchange) const {
  list_models(admit(exchange, std::nullopt), exchange);
}

void Router::page(HttpExchange& exchange) const {
  exchange.add_header("Content-Security-Policy", page_policy);
  exchange.add_header("X-Frame-Options", "DENY");
  const PageFile& file = *find_page_file(exchange.path());
  exchange.respond(200, file.content_type, file.bytes);
}

void Router::health(HttpExchange& exchange) const {
  model();
  exchange.respond(200, "application/json", R"({"status":"ok"})");
}

void Router::metrics(HttpExchange& exchange) const {
  exchange.respond(200, "text/plain; version=0.0.4; charset=utf-8",
                   metrics_.text(statistics_of(model_)));
}

}  // namespace idaten::server
