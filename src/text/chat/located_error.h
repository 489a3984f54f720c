// Errors that name a line of the template.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/utf8.h"

namespace idaten::text::jinja {

// `message` may quote the template or the conversation, so it is cut to one short line.
[[noreturn]] inline void fail_at(size_t line, ErrorCode code, std::string_view message) {
  std::string shown(whole_prefix(message, 500));
  std::ranges::replace_if(shown, [](unsigned char byte) { return byte < ' '; }, ' ');
  fail(code, "chat template, line {}: {}", line, shown);
}

}  // namespace idaten::text::jinja
