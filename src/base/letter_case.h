// Matching the names that users type, in either case.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace idaten {

// Only ASCII letters have a case here, so no locale changes the answer.
constexpr char lowered_letter(char c) {
  return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
}

inline std::string lowered(std::string_view text) {
  std::string result(text);
  std::ranges::transform(result, result.begin(), lowered_letter);
  return result;
}

inline bool equal_ignoring_case(std::string_view first, std::string_view second) {
  return std::ranges::equal(first, second, {}, lowered_letter, lowered_letter);
}

}  // namespace idaten
