// Turns the failure of a system call into an Error.
#pragma once

#include <cerrno>
#include <string_view>
#include <system_error>

#include "base/error.h"

namespace idaten {

enum class Access { Read, Write };

// Throws NotFound for a missing file that was to be read, and otherwise Io.
[[noreturn]] inline void fail_with_errno(std::string_view subject, Access access = Access::Read) {
  const int number = errno;
  fail(number == ENOENT && access == Access::Read ? ErrorCode::NotFound : ErrorCode::Io, "{}: {}{}",
       subject, access == Access::Write ? "cannot write: " : "",
       std::generic_category().message(number));
}

}  // namespace idaten
