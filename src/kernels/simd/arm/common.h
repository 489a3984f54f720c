// What NEON does alike in 32 and 64 bits. portable_vectors.h says what each function must do.
#pragma once

#include <arm_neon.h>

#include <cstddef>

namespace idaten::kernels::IDATEN_ISA {
inline constexpr size_t vector_bytes = 16;
}

#include "kernels/simd/software_masks.h"

namespace idaten::kernels::IDATEN_ISA {

inline constexpr bool has_byte_shifts = true;

// One instruction each. With NaN, `larger` and `smaller` have to compare and select.
IDATEN_INLINE F32 at_least(F32 bound, F32 x) {
  return vmaxq_f32(bound, x);
}

IDATEN_INLINE F32 at_most(F32 bound, F32 x) {
  return vminq_f32(bound, x);
}

IDATEN_INLINE U32 load_u16(const void* from) {
  return vmovl_u16(load<uint16x4_t>(from));
}

IDATEN_INLINE void store_u16(void* to, U32 values) {
  store(to, vmovn_u32(values));
}

IDATEN_INLINE I32 load_i8(const void* from) {
  const int8x8_t bytes = vreinterpret_s8_s32(vdup_n_s32(load<int32_t>(from)));
  return vmovl_s16(vget_low_s16(vmovl_s8(bytes)));
}

IDATEN_INLINE void store_i8(void* to, I32 values) {
  const int16x4_t words = vmovn_s32(values);
  store(to, vget_lane_s32(vreinterpret_s32_s8(vmovn_s16(vcombine_s16(words, words))), 0));
}

}  // namespace idaten::kernels::IDATEN_ISA
