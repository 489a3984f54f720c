#include "apis/errors.h"

#include "apis/apis.h"
#include "apis/json_text.h"
#include "base/error.h"

namespace idaten::server {
namespace {

std::string_view type_of(Dialect dialect, int status) {
  const bool anthropic = dialect == Dialect::Anthropic;
  switch (status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 429:
      return "rate_limit_error";
    case 503:
      return anthropic ? "overloaded_error" : "server_error";
    default:
      return status < 500 ? "invalid_request_error" : anthropic ? "api_error" : "server_error";
  }
}

}  // namespace

HttpError overflow_error(Dialect dialect, const Overflow& overflow) {
  std::string message =
      dialect == Dialect::Anthropic
          ? formatted("prompt is too long: {} tokens > {} maximum", overflow.tokens,
                      overflow.context)
          : formatted(
                "This model's maximum context length is {} tokens. However, your messages "
                "resulted in {} tokens",
                overflow.context, overflow.tokens);
  if (overflow.estimated) {
    message += " (estimated from its start)";
  }
  return {400, message, overflow.field, "context_length_exceeded"};
}

std::string error_body(Dialect dialect, const HttpError& error) {
  Members details = {{"type", type_of(dialect, error.status)}, {"message", error.message}};
  if (dialect == Dialect::Anthropic) {
    return object({{"type", "error"}, {"error", object(details)}}).text();
  }
  details.push_back({"param", or_null(error.field)});
  details.push_back({"code", or_null(error.code)});
  return object({{"error", object(details)}}).text();
}

}  // namespace idaten::server
