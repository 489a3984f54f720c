#include "text/grammar/numbers.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.h"
#include "text/grammar/pattern.h"

namespace idaten::text::grammar {
namespace {

using Key = TextSet::Key;

struct Decimal {
  explicit Decimal(std::string_view text) : is_negative(text.starts_with('-')) {
    text.remove_prefix(is_negative ? 1 : 0);
    whole = text.substr(0, text.find('.'));
    fraction = text.substr(std::min(whole.size() + 1, text.size()));
  }

  bool is_negative;
  std::string_view whole;
  std::string_view fraction;  // Does not end in 0.
};

enum Order : uint32_t { Less, Equal, Greater };

Order compare(size_t left, size_t right) {
  return left == right ? Equal : left < right ? Less : Greater;
}

// All but those that lie to the `excluded` side of the bound.
TextSet numbers_beside(const Decimal& bound, Order excluded, Budget& budget) {
  // A state is the sign, whether the point is past, the digits of this part so far, and how the
  // magnitude compares if the parts are equally long.
  const auto describe = [&](const Key& state, const TextSet::AddMove& add) {
    const uint32_t is_negative = state[0];
    const uint32_t in_fraction = state[1];
    const uint32_t digits = state[2];
    const auto order = static_cast<Order>(state[3]);
    const std::string_view part = in_fraction != 0 ? bound.fraction : bound.whole;
    const Order so_far =
        in_fraction != 0 || digits == part.size() ? order : compare(digits, part.size());
    if (in_fraction == 0 && digits == 0) {
      add('-', '-', {1, 0, 0, Equal});
    } else if (in_fraction == 0) {
      add('.', '.', {is_negative, 1, 0, so_far});
    }
    const char expected = digits < part.size() ? part[digits] : '0';
    for (char digit = '0'; digit <= '9'; ++digit) {
      const Order next = order == Equal ? compare(digit, expected) : order;
      const bool is_settled = in_fraction != 0 && next != Equal;
      const auto count = static_cast<uint32_t>(std::min<size_t>(digits, part.size()) + 1);
      add(digit, digit, {is_negative, in_fraction, is_settled ? 0 : count, next});
    }

    const bool falls_short = (in_fraction != 0 ? digits : 0) < bound.fraction.size();
    Order magnitude = so_far == Equal && falls_short ? Less : so_far;
    if ((is_negative != 0) != bound.is_negative) {
      magnitude = Greater;
    }
    return (is_negative != 0 ? Greater - magnitude : magnitude) != excluded;
  };
  return TextSet::explore({0, 0, 0, Equal}, describe, budget);
}

}  // namespace

std::string to_decimal(double value) {
  std::array<char, 400> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(),
                                     value == 0 ? 0.0 : value, std::chars_format::fixed)
                           .ptr};
}

const TextSet& number_spellings(bool integers_only) {
  Budget budget;
  static const TextSet integers = compile_pattern(R"(^(0|-?[1-9]\d{0,19})$)", budget);
  // A fraction after more digits than a double holds could be rounded across a bound.
  static const TextSet numbers = compile_pattern(
      R"(^-?([1-9]\d{0,19}|(0|[1-9]\d{0,14})(\.\d{1,20})?([eE][+-]?\d{1,2})?)$)", budget);
  return integers_only ? integers : numbers;
}

TextSet numbers_from(std::string_view decimal, Budget& budget) {
  return numbers_beside(Decimal(decimal), Less, budget);
}

TextSet numbers_up_to(std::string_view decimal, Budget& budget) {
  return numbers_beside(Decimal(decimal), Greater, budget);
}

TextSet multiples_of(std::string_view decimal, Budget& budget) {
  const Decimal unit(decimal);
  const std::string digits = std::string(unit.whole).append(unit.fraction);
  const size_t significant = digits.find_last_not_of('0') + 1;
  const auto zeros = static_cast<uint32_t>(digits.size() - significant);
  uint32_t modulus = 0;
  std::from_chars(digits.data(), digits.data() + significant, modulus);
  if (unit.is_negative || modulus == 0 || modulus > max_text_states) {
    fail(ErrorCode::InvalidArgument, "it must be positive, with digits that make at most {}",
         max_text_states);
  }
  const auto shifted = [&](uint32_t remainder, size_t places) {
    budget.spend(places / 4);
    for (; places > 0; --places) {
      remainder = remainder * 10 % modulus;
    }
    return remainder;
  };
  // A state is the remainder of the digits so far, and how many of them follow a point, plus one.
  // The last zeros, up to as many as the unit ends in, are counted instead of divided.
  const auto describe = [&](const Key& state, const TextSet::AddMove& add) {
    const uint32_t remainder = state[0];
    const uint32_t places = state[1];
    const uint32_t held_zeros = state[2];
    if (places == 0) {
      add('-', '-', state);
      add('.', '.', {remainder, 1, held_zeros});
    }
    if (places > unit.fraction.size()) {
      add('0', '0', state);
    } else {
      const uint32_t next_places = places == 0 ? 0 : places + 1;
      add('0', '0',
          held_zeros < zeros ? Key{remainder, next_places, held_zeros + 1}
                             : Key{shifted(remainder, 1), next_places, zeros});
      const uint32_t tens = shifted(remainder, held_zeros + 1);
      for (uint32_t digit = 1; digit < 10; ++digit) {
        add('0' + digit, '0' + digit, {(tens + digit) % modulus, next_places, 0});
      }
    }
    const size_t missing_places = unit.fraction.size() + 1 - std::max(places, 1U);
    return held_zeros == zeros && shifted(remainder, missing_places) == 0;
  };
  return TextSet::explore({0, 0, zeros}, describe, budget);
}

}  // namespace idaten::text::grammar
