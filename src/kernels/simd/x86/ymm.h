// 256-bit vectors: AVX2 with FMA and F16C. portable.h says what each function must do.
#pragma once

#include <immintrin.h>

#include <cstddef>

namespace idaten::kernels::IDATEN_ISA {
inline constexpr size_t vector_bytes = 32;
}

#include "kernels/simd/x86/fused.h"

namespace idaten::kernels::IDATEN_ISA {

inline constexpr size_t vector_registers = 16;
inline constexpr size_t float_tile_rows = 6;

IDATEN_INLINE F32 multiply_add(F32 a, F32 b, F32 c) {
  return _mm256_fmadd_ps(a, b, c);
}

// As simd.h defines them. Given a constant, g++ would compare and blend instead.
IDATEN_INLINE F32 smaller(F32 a, F32 b) {
  return _mm256_min_ps(a, b);
}

IDATEN_INLINE F32 larger(F32 a, F32 b) {
  return _mm256_max_ps(a, b);
}

IDATEN_INLINE F32 square_root(F32 values) {
  return _mm256_sqrt_ps(values);
}

IDATEN_INLINE __m256i first_lanes(size_t count) {
  return bits_as<__m256i>(I32{0, 1, 2, 3, 4, 5, 6, 7} < static_cast<int32_t>(count));
}

IDATEN_INLINE F32 load_first(const float* from, size_t count) {
  return _mm256_maskload_ps(from, first_lanes(count));
}

IDATEN_INLINE void store_first(float* to, F32 values, size_t count) {
  _mm256_maskstore_ps(to, first_lanes(count), values);
}

IDATEN_INLINE U32 load_u16(const void* from) {
  return bits_as<U32>(_mm256_cvtepu16_epi32(_mm_loadu_si128(static_cast<const __m128i_u*>(from))));
}

IDATEN_INLINE I32 load_i8(const void* from) {
  return bits_as<I32>(_mm256_cvtepi8_epi32(_mm_loadu_si64(from)));
}

IDATEN_INLINE void store_i8(void* to, I32 values) {
  const auto wide = bits_as<__m256i>(values);
  const __m128i words =
      _mm_packs_epi32(_mm256_castsi256_si128(wide), _mm256_extracti128_si256(wide, 1));
  _mm_storeu_si64(to, _mm_packs_epi16(words, words));
}

IDATEN_INLINE F32 load_f16(const void* from) {
  return _mm256_cvtph_ps(_mm_loadu_si128(static_cast<const __m128i_u*>(from)));
}

IDATEN_INLINE void store_f16(void* to, F32 values) {
  store(to, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

IDATEN_INLINE U32 look_up_bytes(const ByteTable& table, U32 indices) {
  const __m256i entries = _mm256_broadcastsi128_si256(load<__m128i>(&table));
  return bits_as<U32>(_mm256_shuffle_epi8(entries, bits_as<__m256i>(indices)));
}

IDATEN_INLINE I16 multiply_byte_pairs(U32 first, I32 second) {
  return bits_as<I16>(_mm256_maddubs_epi16(bits_as<__m256i>(first), bits_as<__m256i>(second)));
}

IDATEN_INLINE I32 multiply_word_pairs(I16 first, I16 second) {
  return bits_as<I32>(_mm256_madd_epi16(bits_as<__m256i>(first), bits_as<__m256i>(second)));
}

}  // namespace idaten::kernels::IDATEN_ISA
