// What gives a prompt its structure besides control tokens, and copies of it in literal text.
#pragma once

#include <bitset>
#include <string>
#include <string_view>
#include <vector>

#include "text/byte_range.h"
#include "text/tokenizer/vocabulary.h"

namespace idaten::text {

class MarkedText;

struct Markup {
  std::vector<TokenId> tokens = {};  // Added tokens that count as special. Sorted.
  // Markers that are plain text, such as Mixtral's [INST]. Valid UTF-8 without spaces, not empty.
  std::vector<std::string> texts = {};
};

struct MarkerCopy {
  ByteRange range;
  std::string_view marker;
};

// Where in `range` one of the markup's texts overlaps a literal range, from left to right. The
// bytes in `dropped` give no token, and so may stand inside a copy.
std::vector<MarkerCopy> find_copies(const Markup& markup, const MarkedText& input, ByteRange range,
                                    const std::bitset<256>& dropped);

}  // namespace idaten::text
