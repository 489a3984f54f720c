// A text that keeps track of its literal ranges while it is cut and rewritten.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/byte_range.h"

namespace idaten::text {

class MarkedText {
 public:
  // Appends a changed copy of `part` to `out`.
  using Rewrite = std::function<void(std::string_view part, std::string& out)>;

  // Throws InvalidArgument unless the ranges are sorted and disjoint.
  explicit MarkedText(std::string_view text, std::span<const ByteRange> literal = {});

  std::string_view text() const { return text_; }
  bool overlaps_literal(ByteRange range) const;
  MarkedText slice(ByteRange range) const;

  void prepend(std::string_view prefix);
  // Rewrites the parts between the borders of the ranges one by one. A border first moves past any
  // combining characters, so that a character and its accents are never parted.
  void rewrite(const Rewrite& change);

 private:
  std::span<const ByteRange> overlapping(ByteRange range) const;

  std::string text_;
  std::vector<ByteRange> literal_;  // None is empty.
};

}  // namespace idaten::text
