// The regular expressions of JSON Schema, which are ECMAScript's.
#pragma once

#include <string_view>

#include "text/grammar/text_set.h"

namespace idaten::text::grammar {

// The texts in which the pattern is found. Throws InvalidArgument if it is malformed or has a
// back-reference, a word boundary, a Unicode property, flags, or a look-around other than a
// look-ahead that follows a leading ^.
TextSet compile_pattern(std::string_view pattern, Budget& budget);

}  // namespace idaten::text::grammar
