// The exponential over the whole range of f32, for ISAs that scale by a power of two in one step.
#pragma once

#include "kernels/simd/elementary.h"

namespace idaten::kernels::IDATEN_ISA {

// As full_exponential.
IDATEN_INLINE F32 quick_full_exponential(F32 x) {
#ifdef __AVX512F__
  const auto [shifted, rest] = split_octaves(clamp(x, -104.0F, 89.0F));
  return _mm512_maskz_scalef_ps(all_lanes, 1.0F + growth_near_zero(rest), shifted - rounding_shift);
#else
  return full_exponential(x);
#endif
}

}  // namespace idaten::kernels::IDATEN_ISA
