// WebAssembly's 128-bit vectors. portable.h says what each function must do.
#pragma once

#include <wasm_simd128.h>

#include <cstddef>

namespace idaten::kernels::IDATEN_ISA {
inline constexpr size_t vector_bytes = 16;
}

#include "kernels/simd/software_f16.h"
#include "kernels/simd/software_masks.h"

namespace idaten::kernels::IDATEN_ISA {

// Of x86's sixteen, an engine keeps some for itself.
inline constexpr size_t vector_registers = 14;
inline constexpr size_t integer_tile_rows = 2;
inline constexpr size_t rows_worth_decoding = 8;
inline constexpr bool tiles_every_format = false;

IDATEN_INLINE F32 multiply_add(F32 a, F32 b, F32 c) {
#ifdef __wasm_relaxed_simd__
  return __builtin_wasm_relaxed_madd_f32x4(a, b, c);
#else
  return a * b + c;
#endif
}

// As simd.h defines them. WebAssembly's own minimum and maximum take x86 eight instructions.
IDATEN_INLINE F32 smaller(F32 a, F32 b) {
  return bits_as<F32>(wasm_f32x4_pmin(bits_as<v128_t>(b), bits_as<v128_t>(a)));
}

IDATEN_INLINE F32 larger(F32 a, F32 b) {
  return bits_as<F32>(wasm_f32x4_pmax(bits_as<v128_t>(b), bits_as<v128_t>(a)));
}

// Keeps a tile's terms in their order. The compiler would finish one sum before it starts the next,
// which suits a stack, and makes the engine spill the operands that they share.
IDATEN_INLINE F32 multiply_add_scalar(float factor, F32 values, F32 sums) {
  sums = multiply_add(factor - F32{}, values, sums);
  asm volatile("" : "+r"(sums));
  return sums;
}

IDATEN_INLINE F32 square_root(F32 values) {
  return bits_as<F32>(wasm_f32x4_sqrt(bits_as<v128_t>(values)));
}

IDATEN_INLINE U32 load_u16(const void* from) {
  return bits_as<U32>(wasm_u32x4_load16x4(from));
}

IDATEN_INLINE void store_u16(void* to, U32 values) {
  const auto wide = bits_as<v128_t>(values);
  wasm_v128_store64_lane(to, wasm_u16x8_narrow_i32x4(wide, wide), 0);
}

IDATEN_INLINE I32 load_i8(const void* from) {
  return wasm_i32x4_extend_low_i16x8(wasm_i16x8_extend_low_i8x16(wasm_v128_load32_zero(from)));
}

IDATEN_INLINE void store_i8(void* to, I32 values) {
  const v128_t words = wasm_i16x8_narrow_i32x4(values, values);
  wasm_v128_store32_lane(to, wasm_i8x16_narrow_i16x8(words, words), 0);
}

IDATEN_INLINE I32 multiply_word_pairs(I16 first, I16 second) {
  return wasm_i32x4_dot_i16x8(bits_as<v128_t>(first), bits_as<v128_t>(second));
}

}  // namespace idaten::kernels::IDATEN_ISA
