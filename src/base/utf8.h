// Where the characters of UTF-8 text start. text/unicode.h validates and decodes them.
#pragma once

#include <algorithm>
#include <string_view>

namespace idaten {

constexpr bool is_continuation(char byte) {
  return (byte & 0xc0) == 0x80;
}

inline size_t count_character_starts(std::string_view text) {
  return text.size() - std::ranges::count_if(text, is_continuation);
}

// At most `bytes` of the text, cut between characters.
constexpr std::string_view whole_prefix(std::string_view text, size_t bytes) {
  while (bytes > 0 && bytes < text.size() && is_continuation(text[bytes])) {
    --bytes;
  }
  return text.substr(0, bytes);
}

}  // namespace idaten
