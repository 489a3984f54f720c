// HTTP requests to the hub over libcurl: redirects, the token, time limits and retries.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"
#include "containers/hub/environment.h"

namespace idaten::containers::hub {

// A failure that another attempt may not meet: a cut or stalled connection, 429 or 5xx.
struct TransientError : Error {
  explicit TransientError(const std::string& message, std::chrono::seconds wait = {})
      : Error(ErrorCode::Network, message), retry_after(wait) {}

  std::chrono::seconds retry_after;
};

struct Response {
  long status = 0;
  std::map<std::string, std::string, std::less<>> headers;  // Names are in lower case.

  // Empty if absent.
  std::string_view header(std::string_view name) const;
};

// The callbacks may throw, which ends the request.
struct Request {
  std::string path;  // Follows the endpoint, and is not yet escaped.
  uint64_t first_byte = 0;
  std::chrono::seconds deadline{0};  // For each hop; zero is none.
  // Gets each piece of a successful response's body. Without it the request is a HEAD.
  std::function<void(const Response&, std::string_view)> receive;
  // Whether a redirect already says all that is wanted.
  std::function<bool(const Response&)> suffices;
  // Called at least once a second.
  std::function<void()> poll;
};

// Keeps its connections open from one request to the next.
class HttpClient {
 public:
  explicit HttpClient(Environment environment);

  // Follows redirects, sending the token to the endpoint's own origin only. Throws NotFound,
  // Network or a TransientError unless the response is a success.
  Response send(const Request& request);

 private:
  Response send_once(const std::string& url, const Request& request);
  void check_status(const Response& response) const;

  Environment environment_;
  std::unique_ptr<void, void (*)(void*)> handle_;
  bool was_reached_ = false;
};

// Repeats `attempt` after a TransientError, with growing pauses during which it calls `poll`, until
// five in a row have failed without raising `advance()` to a new high. Both may be empty.
void with_retries(const std::function<void()>& attempt, const std::function<void()>& poll = {},
                  const std::function<uint64_t()>& advance = {});

}  // namespace idaten::containers::hub
