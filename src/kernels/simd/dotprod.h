// Armv8.2 with the int8 dot product: Cortex-A55 and A75 to A78, and Neoverse N1.
#pragma once

#include "kernels/simd/arm/dot_tiles.h"

namespace idaten::kernels::IDATEN_ISA {

inline constexpr size_t steps_per_load = 4;

// Four quads, of which each step multiplies by one lane.
IDATEN_INLINE I32 load_quads(const int8_t* codes, size_t quad) {
  return load<I32>(codes + quad / lanes * vector_bytes);
}

struct LaneDot {
  template <int Lane = lanes - 1>
  static IDATEN_INLINE I32 add(size_t step, int8x16_t codes, int8x16_t quads, I32 sums) {
    if constexpr (Lane > 0) {
      if (step % lanes != Lane) {
        return add<Lane - 1>(step, codes, quads, sums);
      }
    }
    if constexpr (in_order) {
      return vdotq_laneq_s32(sums, codes, quads, Lane);
    }
    asm volatile("sdot %0.4s, %1.16b, %2.4b[%3]" : "+w"(sums) : "w"(codes), "w"(quads), "i"(Lane));
    return sums;
  }
};

template <int Bits, bool HasOffset>
using BlockDot = RegisterDot<HasOffset, LaneDot>;

}  // namespace idaten::kernels::IDATEN_ISA
