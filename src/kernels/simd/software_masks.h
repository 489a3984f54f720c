// Partial loads and stores for ISAs that have no masked ones.
#pragma once

#include "kernels/simd/vector_types.h"

namespace idaten::kernels::IDATEN_ISA {

// Both touch only the first `count` lanes of memory, for count < lanes. The rest load as zero.
IDATEN_INLINE F32 load_first(const float* from, size_t count) {
  const auto lane = [&](size_t index) { return index < count ? load<float>(from + index) : 0.0F; };
  // Naming all the lanes at once keeps the vector out of memory.
  F32 values = {lane(0), lane(1), lane(2), lanes > 4 ? lane(3) : 0};
  for (size_t index = 4; index < lanes; ++index) {
    values[index] = lane(index);
  }
  return values;
}

IDATEN_INLINE void store_first(float* to, F32 values, size_t count) {
  IDATEN_UNROLL
  for (size_t lane = 0; lane < lanes - 1; ++lane) {
    if (lane < count) {
      store<float>(to + lane, values[lane]);
    }
  }
}

}  // namespace idaten::kernels::IDATEN_ISA
