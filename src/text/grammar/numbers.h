// The spellings of JSON numbers. Each `decimal` is a number without an exponent, such as "-12.5".
#pragma once

#include <string>
#include <string_view>

#include "text/grammar/text_set.h"

namespace idaten::text::grammar {

// The shortest that reads back as `value`, which is finite.
std::string to_decimal(double value);

// Runs of digits are bounded. Only spellings without an exponent are in the other sets.
const TextSet& number_spellings(bool integers_only);

// These say nothing of a text that is not a number.
TextSet numbers_from(std::string_view decimal, Budget& budget);
TextSet numbers_up_to(std::string_view decimal, Budget& budget);
// Throws InvalidArgument unless `decimal` is positive and has few digits.
TextSet multiples_of(std::string_view decimal, Budget& budget);

}  // namespace idaten::text::grammar
