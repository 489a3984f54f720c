// WebAssembly's SIMD, whose every result is the same on all CPUs.
#pragma once

#include "kernels/simd/wasm/vectors.h"
// The policy stands on the vectors.
#include "kernels/simd/word_dot.h"

namespace idaten::kernels::IDATEN_ISA {

inline constexpr size_t float_tile_rows = 4;

IDATEN_INLINE U32 look_up_bytes(const ByteTable& table, U32 indices) {
  return bits_as<U32>(wasm_i8x16_swizzle(load<v128_t>(&table), bits_as<v128_t>(indices)));
}

inline constexpr int least_word_bits = 0;

template <int Bits, bool HasOffset>
using BlockDot = WordDot;

}  // namespace idaten::kernels::IDATEN_ISA
