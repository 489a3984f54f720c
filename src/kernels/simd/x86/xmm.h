// 128-bit vectors: SSE2, and SSE4.1 where the compiler's flags allow. portable.h says what each
// function must do.
#pragma once

#include <smmintrin.h>

#include <cstddef>

namespace idaten::kernels::IDATEN_ISA {
inline constexpr size_t vector_bytes = 16;
}

#include "kernels/simd/software_f16.h"
#include "kernels/simd/software_masks.h"

namespace idaten::kernels::IDATEN_ISA {

// Without a fused multiply-add, one register holds each product on its way to the sum.
inline constexpr size_t vector_registers = (sizeof(void*) == 8 ? 16 : 8) - 1;
inline constexpr size_t float_tile_rows = vector_registers > 8 ? 4 : 2;

IDATEN_INLINE F32 multiply_add(F32 a, F32 b, F32 c) {
  return a * b + c;
}

// As simd.h defines them. Given a constant, g++ would compare and blend instead.
IDATEN_INLINE F32 smaller(F32 a, F32 b) {
  return _mm_min_ps(a, b);
}

IDATEN_INLINE F32 larger(F32 a, F32 b) {
  return _mm_max_ps(a, b);
}

IDATEN_INLINE F32 square_root(F32 values) {
  return _mm_sqrt_ps(values);
}

IDATEN_INLINE U32 load_u16(const void* from) {
  return bits_as<U32>(_mm_unpacklo_epi16(_mm_loadu_si64(from), __m128i{}));
}

IDATEN_INLINE void store_u16(void* to, U32 values) {
  // SSE2 packs only with signed saturation, so the top bit is extended first.
  const auto extended = bits_as<__m128i>(bits_as<I32>(values << 16) >> 16);
  _mm_storeu_si64(to, _mm_packs_epi32(extended, extended));
}

IDATEN_INLINE I32 load_i8(const void* from) {
  const __m128i bytes = _mm_cvtsi32_si128(load<int32_t>(from));
#ifdef __SSE4_1__
  return bits_as<I32>(_mm_cvtepi8_epi32(bytes));
#else
  const __m128i doubled = _mm_unpacklo_epi8(bytes, bytes);
  return bits_as<I32>(_mm_unpacklo_epi16(doubled, doubled)) >> 24;
#endif
}

IDATEN_INLINE void store_i8(void* to, I32 values) {
  const __m128i words = _mm_packs_epi32(bits_as<__m128i>(values), bits_as<__m128i>(values));
  store(to, _mm_cvtsi128_si32(_mm_packs_epi16(words, words)));
}

#ifdef __SSSE3__
IDATEN_INLINE U32 look_up_bytes(const ByteTable& table, U32 indices) {
  return bits_as<U32>(_mm_shuffle_epi8(load<__m128i>(&table), bits_as<__m128i>(indices)));
}

IDATEN_INLINE I16 multiply_byte_pairs(U32 first, I32 second) {
  return bits_as<I16>(_mm_maddubs_epi16(bits_as<__m128i>(first), bits_as<__m128i>(second)));
}
#endif

IDATEN_INLINE I32 multiply_word_pairs(I16 first, I16 second) {
  return bits_as<I32>(_mm_madd_epi16(bits_as<__m128i>(first), bits_as<__m128i>(second)));
}

}  // namespace idaten::kernels::IDATEN_ISA
