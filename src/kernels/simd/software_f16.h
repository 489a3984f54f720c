// Exact f16 conversions for ISAs that have none. No step meets a denormal f32, so they also hold
// while denormals are flushed.
#pragma once

#include "kernels/simd/vector_types.h"

namespace idaten::kernels::IDATEN_ISA {

// The ISA's header defines these.
IDATEN_INLINE U32 load_u16(const void* from);
IDATEN_INLINE void store_u16(void* to, U32 values);

IDATEN_INLINE F32 load_f16(const void* from) {
  const U32 bits = load_u16(from);
  // The exponent goes to the top of its range first, where infinities and NaN stay what they are.
  const F32 normal = bits_as<F32>(bits << 13 | 0x70000000) * 0x1p-112F;
  // This is the value of a subnormal, and it is the smaller of the two only for a subnormal.
  const F32 subnormal = normal + normal - 0x1p-14F;
  return bits_as<F32>(bits_as<U32>(subnormal < normal ? subnormal : normal) |
                      (bits << 16 & 0x80000000));
}

// For values within the range of f16, or NaN. Rounds to nearest, ties to even.
IDATEN_INLINE void store_f16(void* to, F32 values) {
  const I32 rest = bits_as<I32>(values) & 0x7fffffff;
  const I32 normal = (rest - (112 << 23) + 0xfff + ((rest >> 13) & 1)) >> 13;
  const I32 subnormal = bits_as<I32>(bits_as<F32>(rest) + 0.5F) - bits_as<int32_t>(0.5F);
  const I32 finite = rest < (113 << 23) ? subnormal : normal;
  const I32 magnitude = rest > 0x7f800000 ? I32{} + 0x7e00 : finite;
  store_u16(to, bits_as<U32>(magnitude) | (bits_as<U32>(values) >> 31 << 15));
}

}  // namespace idaten::kernels::IDATEN_ISA
