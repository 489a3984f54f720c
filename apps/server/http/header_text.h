// Header values, which are ASCII whatever the locale.
#pragma once

#include <string_view>

namespace idaten::server {

inline std::string_view trimmed(std::string_view text) {
  constexpr std::string_view space = " \t\r\n";
  const size_t first = text.find_first_not_of(space);
  return first == std::string_view::npos
             ? std::string_view()
             : text.substr(first, text.find_last_not_of(space) + 1 - first);
}

}  // namespace idaten::server
