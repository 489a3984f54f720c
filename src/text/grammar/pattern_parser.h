// Reads a regular expression into a tree, of which pattern.cpp makes an automaton.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

namespace idaten::text::grammar {

using Ranges = std::vector<std::pair<char32_t, char32_t>>;

struct Expression {
  enum class Kind { Sequence, Choice, Repeat, Characters, Start, End };

  Kind kind = Kind::Sequence;
  std::vector<Expression> parts;
  Ranges characters;
  uint32_t least = 0;
  uint32_t most = 0;
};
using Construct = Expression::Kind;

struct Pattern {
  Expression body;
  // What must, or must not, be found at the start of the text.
  std::vector<std::pair<Expression, bool>> look_aheads;
};

// Throws InvalidArgument for the faults that compile_pattern lists.
Pattern parse_pattern(std::string_view text);

}  // namespace idaten::text::grammar
