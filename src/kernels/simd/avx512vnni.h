// AVX-512 with VNNI: Cascade Lake, Zen 4 and later.
#pragma once

#include "kernels/simd/x86/zmm.h"
// The policy stands on the vectors.
#include "kernels/simd/x86/vnni_dot.h"

namespace idaten::kernels::IDATEN_ISA {

inline constexpr size_t integer_tile_rows = 6;
inline constexpr size_t rows_worth_decoding = 24;
inline constexpr bool has_crossed_dots = true;

// Adds four products of an unsigned and a signed byte to each lane. Being volatile keeps a tile's
// instructions in their order.
IDATEN_INLINE I32 add_quad_products(I32 sums, U32 unsigned_bytes, U32 signed_bytes) {
  asm volatile("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(unsigned_bytes), "v"(signed_bytes));
  return sums;
}

}  // namespace idaten::kernels::IDATEN_ISA
