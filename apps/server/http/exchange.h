// One request and its response, as a handler sees them. A connection has a thread, so they block.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "base/stopwatch.h"

namespace idaten::server {

// Whose shape an error takes.
enum class Dialect { OpenAi, Anthropic };

// Thrown to refuse a request before its response has begun.
struct HttpError {
  int status = 500;
  std::string message;
  std::string field;  // Of the request's body, if one is at fault.
  std::string code;   // For programs, such as "context_length_exceeded"; may be empty.
};

// What a handler leaves for the log and the metrics.
struct Record {
  size_t prompt_tokens = 0;
  size_t cached_tokens = 0;  // Of those.
  size_t generated_tokens = 0;
  std::optional<double> first_token_seconds;  // As Exchange::seconds() counts.
  std::string finish_reason;
};

class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual std::string_view method() const = 0;
  // Without the query string, and not decoded.
  virtual std::string_view path() const = 0;
  // The name's case does not matter.
  virtual std::optional<std::string_view> header(std::string_view name) const = 0;
  // Reads it on the first call. Throws HttpError if it is too large, too slow or malformed.
  virtual std::string_view body() = 0;

  // For the response, before it begins.
  virtual void add_header(std::string_view name, std::string_view value) = 0;
  // The whole response. It is no error that the client has gone.
  virtual void respond(int status, std::string_view content_type, std::string_view body) = 0;
  // Begins a 200 response of server-sent events, which ends when the handler returns.
  virtual void begin_events() = 0;
  // One write, so give it all the events that are ready. False once the client is gone.
  virtual bool send(std::string_view bytes) = 0;
  // Does not block or write. False once the client is gone, or the server has cut it off.
  virtual bool connected() = 0;

  // Since the request's head arrived.
  double seconds() const { return stopwatch_.seconds(); }

  Record record;

 private:
  Stopwatch stopwatch_;
};

}  // namespace idaten::server
