// Multiply-adds in f16, where an ISA has them: it then defines IDATEN_HALF_ARITHMETIC.
#pragma once

#include "kernels/simd/math.h"

namespace idaten::kernels::IDATEN_ISA {

#if defined(IDATEN_NEON)
#define IDATEN_HALF_ARITHMETIC

// Cores of every Arm64 tier have it or lack it, so the one instruction is enabled where it stands,
// and whoever chooses the kernel asks the CPU.
inline constexpr const char* half_feature = "fp16";
inline constexpr size_t half_lanes = 8;
inline constexpr size_t half_panel_vectors = 4;
inline constexpr size_t half_factor_lanes = half_lanes;

using F16 = U16;

IDATEN_INLINE F16 load_halves(const uint16_t* from) {
  return load<F16>(from);
}

IDATEN_INLINE void store_halves(uint16_t* to, F16 values) {
  store(to, values);
}

IDATEN_INLINE F16 broadcast_half(const uint16_t* from) {
  return vld1q_dup_u16(from);
}

// Only the first 16 registers can give a lane.
template <int Lane = half_lanes - 1>
IDATEN_INLINE F16 multiply_add_half_lane(F16 factors, size_t lane, F16 values, F16 sums) {
  if constexpr (Lane > 0) {
    if (lane != Lane) {
      return multiply_add_half_lane<Lane - 1>(factors, lane, values, sums);
    }
  }
  asm volatile(".arch_extension fp16\n\tfmla %0.8h, %1.8h, %2.h[%3]"
               : "+w"(sums)
               : "w"(values), "x"(factors), "i"(Lane));
  return sums;
}

#elif defined(IDATEN_VECTORS_EXCEED_REGISTERS)
#define IDATEN_HALF_ARITHMETIC

// The tests' tier rounds f32 to f16 after each step, so that any CPU can try what calls the kernel.
inline constexpr const char* half_feature = nullptr;
inline constexpr size_t half_lanes = lanes;
inline constexpr size_t half_panel_vectors = 1;
inline constexpr size_t half_factor_lanes = 1;

using F16 = F32;

IDATEN_INLINE F16 load_halves(const uint16_t* from) {
  return load_f16(from);
}

inline void store_halves(uint16_t* to, const F16& values) {
  store_f16(to, clamp(values, -0x1p16F, 0x1p16F));
}

IDATEN_INLINE F16 broadcast_half(const uint16_t* from) {
  const uint16_t first[lanes] = {*from};
  return broadcast(load_f16(first)[0]);
}

inline F16 multiply_add_half_lane(F16 factors, size_t lane, F16 values, F16 sums) {
  uint16_t rounded[lanes];
  store_halves(rounded, multiply_add(broadcast(factors[lane]), values, sums));
  return load_f16(rounded);
}
#endif

}  // namespace idaten::kernels::IDATEN_ISA
