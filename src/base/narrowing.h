// From the 64-bit counts of files and graphs to size_t, which may have only 32 bits.
#pragma once

#include <concepts>
#include <cstddef>
#include <limits>
#include <utility>

#include "base/error.h"

namespace idaten {

// The largest size_t is refused too: as an extent, it would mean a dynamic one.
template <std::integral Integer>
size_t checked_size(Integer count) {
  using Limits = std::numeric_limits<size_t>;
  if (std::cmp_less(count, 0) || std::cmp_greater_equal(count, Limits::max())) {
    fail(ErrorCode::Unsupported, "the size {} is out of the range of a {}-bit program", count,
         Limits::digits);
  }
  return static_cast<size_t>(count);
}

}  // namespace idaten
