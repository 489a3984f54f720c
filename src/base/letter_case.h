// Matching the names that users type, in either case.
#pragma once

#include <algorithm>
#include <string_view>

namespace idaten {

// Only ASCII letters have a case here, so no locale changes the answer.
inline bool equal_ignoring_case(std::string_view first, std::string_view second) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  return std::ranges::equal(first, second, {}, lower, lower);
}

}  // namespace idaten
