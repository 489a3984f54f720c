// WebAssembly's relaxed SIMD. Only the multiply-add depends on the CPU, which may or may not fuse
// it: the other instructions get operands on which all CPUs agree.
#pragma once

#include "kernels/simd/wasm/vectors.h"

namespace idaten::kernels::IDATEN_ISA {

// No register holds a product on its way to the sum.
inline constexpr size_t float_tile_rows = 6;

IDATEN_INLINE U32 look_up_bytes(const ByteTable& table, U32 indices) {
  return bits_as<U32>(wasm_i8x16_relaxed_swizzle(load<v128_t>(&table), bits_as<v128_t>(indices)));
}

// For codes of up to 7 bits.
IDATEN_INLINE I16 multiply_byte_pairs(U32 codes, I32 activations) {
  return bits_as<I16>(wasm_i16x8_relaxed_dot_i8x16_i7x16(activations, bits_as<v128_t>(codes)));
}

}  // namespace idaten::kernels::IDATEN_ISA

#include "kernels/simd/pair_dot.h"

namespace idaten::kernels::IDATEN_ISA {

inline constexpr int least_word_bits = 8;

template <bool HasOffset>
class BlockDot<8, HasOffset> : public WordDot {};

}  // namespace idaten::kernels::IDATEN_ISA
