// Errors that name a line of the template.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>

#include "base/error.h"

namespace idaten::text::jinja {

// `message` may quote the template or the conversation, so it is cut to one short line.
[[noreturn]] inline void fail_at(size_t line, ErrorCode code, std::string_view message) {
  size_t size = std::min<size_t>(message.size(), 500);
  while (size > 0 && size < message.size() && (message[size] & 0xc0) == 0x80) {
    --size;  // The cut falls inside a character.
  }
  std::string shown(message.substr(0, size));
  std::ranges::replace_if(shown, [](unsigned char byte) { return byte < ' '; }, ' ');
  fail(code, "chat template, line {}: {}", line, shown);
}

}  // namespace idaten::text::jinja
