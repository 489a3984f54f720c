// Numbers that are written in decimal digits.
#pragma once

#include <charconv>
#include <concepts>
#include <optional>
#include <string_view>

namespace idaten {

// Nothing unless all of the text is digits, and their number fits.
template <std::unsigned_integral Number>
std::optional<Number> parse_whole_number(std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number)
                                                                  : std::nullopt;
}

}  // namespace idaten
