// The bound on a tensor's size.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ir/tensor.h"

namespace idaten::ir {

// Of the extents that are known. Strides are signed, and an empty tensor's other extents must still
// multiply safely.
inline bool overflows(const TensorType& type) {
  size_t span = size_of(type.dtype);
  for (const size_t extent : type.shape) {
    if (extent != 0 && extent != dynamic &&
        (__builtin_mul_overflow(span, extent, &span) || span > PTRDIFF_MAX)) {
      return true;
    }
  }
  return false;
}

}  // namespace idaten::ir
