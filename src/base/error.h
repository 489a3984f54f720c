// The one exception type that loading, compiling and reshaping throw.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace idaten {

enum class ErrorCode {
  InvalidArgument,  // The caller asked for something that makes no sense.
  InvalidFile,      // A file is damaged, truncated or of another kind.
  Unsupported,      // Valid, but not implemented: a host framework can run it instead.
  NotFound,
  OutOfMemory,
  Io,
  Network,
  ContextOverflow,
  Cancelled,
  Busy,  // Waiting would deadlock, or the object takes one call at a time.
};

class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  ErrorCode code() const { return code_; }

 private:
  ErrorCode code_;
};

// These are out of line because fmt's engine takes two seconds to compile, in each file that calls
// it.
std::string format_arguments(fmt::string_view text, fmt::format_args arguments);
[[noreturn]] void fail_with(ErrorCode code, fmt::string_view message, fmt::format_args arguments);

// As fmt::format.
template <typename... Args>
std::string formatted(fmt::format_string<Args...> text, Args&&... args) {
  return format_arguments(text, fmt::make_format_args(args...));
}

// The message is one line that names the thing, the values and, if there is one, the way out.
template <typename... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> message, Args&&... args) {
  fail_with(code, message, fmt::make_format_args(args...));
}

// Runs `action`, and puts "subject: " before the message of any Error it throws.
template <typename Action>
decltype(auto) with_subject(std::string_view subject, Action&& action) {
  try {
    return std::forward<Action>(action)();
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", subject, error.what());
  }
}

}  // namespace idaten
