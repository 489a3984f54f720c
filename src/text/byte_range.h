// A stretch of a text, in bytes.
#pragma once

#include <cstddef>

namespace idaten::text {

// Half-open. A list of ranges is sorted and disjoint.
struct ByteRange {
  size_t begin = 0;
  size_t end = 0;

  bool operator==(const ByteRange&) const = default;
};

}  // namespace idaten::text
