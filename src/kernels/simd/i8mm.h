// The int8 matrix multiply: Neoverse V1 and N2, Cortex-A510 and A710, Apple M2, and later.
#pragma once

#include "kernels/simd/arm/dot_tiles.h"

namespace idaten::kernels::IDATEN_ISA {

inline constexpr size_t dot_rows = 2;
inline constexpr size_t steps_per_load = 2;

// Eight codes of two columns by eight activations of two rows. The lanes are the first row's two
// sums, then the second's.
struct SquareDot {
  static IDATEN_INLINE I32 add(size_t /*step*/, int8x16_t codes, int8x16_t octets, I32 sums) {
    if constexpr (in_order) {
      return vmmlaq_s32(sums, octets, codes);
    }
    asm volatile("smmla %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(octets), "w"(codes));
    return sums;
  }
};

template <int Bits, bool HasOffset>
using BlockDot = RegisterDot<HasOffset, SquareDot>;

}  // namespace idaten::kernels::IDATEN_ISA
