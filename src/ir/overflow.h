// The bound on a tensor's size.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/error.h"
#include "ir/tensor.h"

namespace idaten::ir {

// Of the extents that are known. Strides are signed, and an empty tensor's other extents must still
// multiply safely.
inline bool overflows(const TensorType& type) {
  // Shape rules add a few extents or amounts in 64 signed bits.
  constexpr size_t largest = std::min<uint64_t>(PTRDIFF_MAX, INT64_MAX / 4);
  size_t span = size_of(type.dtype);
  for (const size_t extent : type.shape) {
    if (extent != 0 && extent != dynamic &&
        (__builtin_mul_overflow(span, extent, &span) || span > largest)) {
      return true;
    }
  }
  return false;
}

inline void check_extents(const TensorType& type) {
  if (overflows(type)) {
    fail(ErrorCode::InvalidArgument, "the size of the shape {} overflows", type.shape.to_string());
  }
}

}  // namespace idaten::ir
