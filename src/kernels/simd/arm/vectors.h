// Arm64's 128-bit vectors. portable.h says what each function must do.
#pragma once

#define IDATEN_NEON

#include "kernels/simd/arm/common.h"
#include "kernels/simd/arm/cores.h"

namespace idaten::kernels::IDATEN_ISA {

inline constexpr size_t vector_registers = 32;
inline constexpr size_t factor_lanes = lanes;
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

IDATEN_INLINE F32 square_root(F32 values) {
  return vsqrtq_f32(values);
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
