// Numbers from their spelling, whatever the locale.
#pragma once

#include <charconv>
#include <optional>
#include <string_view>
#include <type_traits>

#ifdef __EMSCRIPTEN__
#include <fast_float/fast_float.h>
#endif

namespace idaten::text::jinja {

#ifdef __EMSCRIPTEN__
namespace floats = fast_float;  // Its C++ library reads only integers.
#else
namespace floats = std;
#endif

// Nothing unless all of the text is a number that fits.
template <typename Number>
std::optional<Number> to_number(std::string_view text) {
  Number number{};
  const char* begin = text.data();
  const char* end = begin + text.size();
  const auto [stop, error] = [&] {
    if constexpr (std::is_integral_v<Number>) {
      return std::from_chars(begin, end, number);
    } else {
      return floats::from_chars(begin, end, number);
    }
  }();
  return error == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

}  // namespace idaten::text::jinja
