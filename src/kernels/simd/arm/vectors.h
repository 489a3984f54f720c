// Arm64's 128-bit vectors. portable.h says what each function must do.
#pragma once

#include <arm_neon.h>

#include <cstddef>

#define IDATEN_NEON

namespace idaten::kernels::IDATEN_ISA {
inline constexpr size_t vector_bytes = 16;
}

#include "kernels/simd/arm/cores.h"
#include "kernels/simd/software_masks.h"

namespace idaten::kernels::IDATEN_ISA {

inline constexpr size_t vector_registers = 32;
inline constexpr size_t factor_lanes = lanes;
inline constexpr bool has_byte_shifts = true;
// With two panels that is 24 sums, three vectors of factors and two of weights.
inline constexpr size_t float_tile_rows = 12;
inline constexpr size_t strided_tile_rows = 8;

IDATEN_INLINE F32 multiply_add(F32 a, F32 b, F32 c) {
  return vfmaq_f32(c, a, b);
}

// Volatile assembly stays in place and in order. Given the intrinsic, g++ moves the sums from
// register to register, and both compilers rearrange a full tile until it spills.
template <int Lane = lanes - 1>
IDATEN_INLINE F32 multiply_add_lane(F32 factors, size_t lane, F32 values, F32 sums) {
  if constexpr (Lane > 0) {
    if (lane != Lane) {
      return multiply_add_lane<Lane - 1>(factors, lane, values, sums);
    }
  }
  asm volatile("fmla %0.4s, %1.4s, %2.s[%3]" : "+w"(sums) : "w"(values), "w"(factors), "i"(Lane));
  return sums;
}

IDATEN_INLINE F32 multiply_add_scalar(float factor, F32 values, F32 sums) {
  asm volatile("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(sums) : "w"(values), "w"(factor));
  return sums;
}

// One instruction each. With NaN, `larger` and `smaller` have to compare and select.
IDATEN_INLINE F32 at_least(F32 bound, F32 x) {
  return vmaxq_f32(bound, x);
}

IDATEN_INLINE F32 at_most(F32 bound, F32 x) {
  return vminq_f32(bound, x);
}

IDATEN_INLINE F32 square_root(F32 values) {
  return vsqrtq_f32(values);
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

IDATEN_INLINE U32 look_up_bytes(const ByteTable& table, U32 indices) {
  return bits_as<U32>(vqtbl1q_u8(load<uint8x16_t>(&table), bits_as<uint8x16_t>(indices)));
}

// Recent cores clear a register without using a pipe, but only if it is spelled this way. Being
// volatile keeps compilers from sharing one zero among several sums, each of which would copy it.
IDATEN_INLINE I32 fresh_zero() {
  I32 zero;
  asm volatile("movi %0.2d, #0" : "=w"(zero));
  return zero;
}

IDATEN_INLINE F32 load_f16(const void* from) {
  const auto halves = load<float16x4_t>(from);
#ifdef __ARM_FEATURE_FP16_FML
  // 0 + halves * 1 is exact but for the sign of a zero. It is one operation on any pipe, where the
  // conversion is two on half of the pipes.
  auto wide = bits_as<F32>(fresh_zero());
  asm("fmlal %0.4s, %1.4h, %2.4h" : "+w"(wide) : "w"(halves), "w"(vdup_n_u16(0x3c00)));
  return wide;
#else
  return vcvt_f32_f16(halves);
#endif
}

IDATEN_INLINE void store_f16(void* to, F32 values) {
  store(to, vcvt_f16_f32(values));
}

}  // namespace idaten::kernels::IDATEN_ISA
