// ARMv7's 128-bit vectors: Cortex-A7 to A17. portable.h says what each function must do.
#pragma once

#include "kernels/simd/arm/common.h"
#include "kernels/simd/software_f16.h"

namespace idaten::kernels::IDATEN_ISA {

inline constexpr size_t vector_registers = 16;
inline constexpr size_t float_tile_rows = 4;
inline constexpr size_t prefetch_distance = 512;
inline constexpr bool has_deep_prefetch = false;
inline constexpr bool tiles_every_format = false;

// Rounds twice, since Cortex-A8 and A9 have no fused one.
IDATEN_INLINE F32 multiply_add(F32 a, F32 b, F32 c) {
  return vmlaq_f32(c, a, b);
}

// NEON has only an estimate.
IDATEN_INLINE F32 square_root(F32 values) {
  return F32{__builtin_sqrtf(values[0]), __builtin_sqrtf(values[1]), __builtin_sqrtf(values[2]),
             __builtin_sqrtf(values[3])};
}

IDATEN_INLINE U32 look_up_bytes(const ByteTable& table, U32 indices) {
  const uint8x8x2_t entries = {{vld1_u8(table.bytes), vld1_u8(table.bytes + 8)}};
  const auto bytes = bits_as<uint8x16_t>(indices);
  return bits_as<U32>(
      vcombine_u8(vtbl2_u8(entries, vget_low_u8(bytes)), vtbl2_u8(entries, vget_high_u8(bytes))));
}

// Arm64's names for work on a vector's high half, which here is a register of its own.
IDATEN_INLINE int16x8_t vmull_high_s8(int8x16_t a, int8x16_t b) {
  return vmull_s8(vget_high_s8(a), vget_high_s8(b));
}

IDATEN_INLINE int16x8_t vmlal_high_s8(int16x8_t sums, int8x16_t a, int8x16_t b) {
  return vmlal_s8(sums, vget_high_s8(a), vget_high_s8(b));
}

IDATEN_INLINE int32x4_t vmull_high_s16(int16x8_t a, int16x8_t b) {
  return vmull_s16(vget_high_s16(a), vget_high_s16(b));
}

IDATEN_INLINE int16x8_t vpaddq_s16(int16x8_t a, int16x8_t b) {
  return vcombine_s16(vpadd_s16(vget_low_s16(a), vget_high_s16(a)),
                      vpadd_s16(vget_low_s16(b), vget_high_s16(b)));
}

IDATEN_INLINE int32x4_t vpaddq_s32(int32x4_t a, int32x4_t b) {
  return vcombine_s32(vpadd_s32(vget_low_s32(a), vget_high_s32(a)),
                      vpadd_s32(vget_low_s32(b), vget_high_s32(b)));
}

IDATEN_INLINE int16x8_t vqmovn_high_s32(int16x4_t low, int32x4_t high) {
  return vcombine_s16(low, vqmovn_s32(high));
}

IDATEN_INLINE uint8x16_t vqmovun_high_s16(uint8x8_t low, int16x8_t high) {
  return vcombine_u8(low, vqmovun_s16(high));
}

}  // namespace idaten::kernels::IDATEN_ISA
