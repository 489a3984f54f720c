// 512-bit vectors: AVX-512 with BW, DQ and VL. portable.h says what each function must do.
#pragma once

#include <immintrin.h>

#include <cstddef>

namespace idaten::kernels::IDATEN_ISA {
inline constexpr size_t vector_bytes = 64;
}

#include "kernels/simd/x86/fused.h"

namespace idaten::kernels::IDATEN_ISA {

inline constexpr size_t vector_registers = 32;
inline constexpr size_t float_tile_rows = 8;
// Zen 5 reads two streams a tenth faster than four, once there is arithmetic between the loads.
inline constexpr size_t weight_streams = 2;

// The unmasked intrinsics compile to the same code, but g++ 12 warns about their own bodies.
inline constexpr __mmask16 all_lanes = 0xffff;

IDATEN_INLINE F32 multiply_add(F32 a, F32 b, F32 c) {
  return _mm512_fmadd_ps(a, b, c);
}

// As simd.h defines them. Given a constant, g++ would compare and blend instead.
IDATEN_INLINE F32 smaller(F32 a, F32 b) {
  return _mm512_maskz_min_ps(all_lanes, a, b);
}

IDATEN_INLINE F32 larger(F32 a, F32 b) {
  return _mm512_maskz_max_ps(all_lanes, a, b);
}

IDATEN_INLINE F32 multiply_add_from(const float* factor, F32 values, F32 sums) {
  asm("vfmadd231ps %2%{1to16%}, %1, %0" : "+v"(sums) : "v"(values), "m"(*factor));
  return sums;
}

IDATEN_INLINE F32 square_root(F32 values) {
  return _mm512_maskz_sqrt_ps(all_lanes, values);
}

IDATEN_INLINE __mmask16 first_lanes(size_t count) {
  return static_cast<__mmask16>((1U << count) - 1);
}

IDATEN_INLINE F32 load_first(const float* from, size_t count) {
  return _mm512_maskz_loadu_ps(first_lanes(count), from);
}

IDATEN_INLINE void store_first(float* to, F32 values, size_t count) {
  _mm512_mask_storeu_ps(to, first_lanes(count), values);
}

IDATEN_INLINE __m256i load_half_vector(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i_u*>(from));
}

IDATEN_INLINE U32 load_u16(const void* from) {
  return bits_as<U32>(_mm512_maskz_cvtepu16_epi32(all_lanes, load_half_vector(from)));
}

IDATEN_INLINE I32 load_i8(const void* from) {
  const __m128i bytes = _mm_loadu_si128(static_cast<const __m128i_u*>(from));
  return bits_as<I32>(_mm512_maskz_cvtepi8_epi32(all_lanes, bytes));
}

IDATEN_INLINE void store_i8(void* to, I32 values) {
  store(to, _mm512_maskz_cvtepi32_epi8(all_lanes, bits_as<__m512i>(values)));
}

IDATEN_INLINE F32 load_f16(const void* from) {
  return _mm512_maskz_cvtph_ps(all_lanes, load_half_vector(from));
}

IDATEN_INLINE void store_f16(void* to, F32 values) {
  store(to, _mm512_maskz_cvtps_ph(all_lanes, values, _MM_FROUND_TO_NEAREST_INT));
}

IDATEN_INLINE U32 look_up_bytes(const ByteTable& table, U32 indices) {
  const __m512i entries = _mm512_maskz_broadcast_i32x4(all_lanes, load<__m128i>(&table));
  return bits_as<U32>(_mm512_shuffle_epi8(entries, bits_as<__m512i>(indices)));
}

IDATEN_INLINE I16 multiply_byte_pairs(U32 first, I32 second) {
  return bits_as<I16>(_mm512_maddubs_epi16(bits_as<__m512i>(first), bits_as<__m512i>(second)));
}

IDATEN_INLINE I32 multiply_word_pairs(I16 first, I16 second) {
  return bits_as<I32>(_mm512_madd_epi16(bits_as<__m512i>(first), bits_as<__m512i>(second)));
}

}  // namespace idaten::kernels::IDATEN_ISA
