// AVX2 with FMA and F16C. scalar.h says what each function must do.
#pragma once

#include <immintrin.h>

#include <cstddef>

namespace idaten::kernels::avx2 {
inline constexpr size_t vector_bytes = 32;
}

#include "kernels/simd/vector_types.h"

namespace idaten::kernels::avx2 {

inline constexpr size_t vector_registers = 16;
inline constexpr size_t integer_tile_rows = 4;
inline constexpr size_t float_tile_rows = 6;
inline constexpr size_t rows_worth_decoding = 24;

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

template <int Bits, int Zero>
class BlockDot {
 public:
  IDATEN_INLINE void start(I32 offset) { wide_ = Bits == 8 ? I32{} : offset; }

  IDATEN_INLINE void add(size_t step, U32 codes, I32 activations) {
    const __m256i pairs = pair_sums(codes, bits_as<__m256i>(activations));
    narrow_ = step % chain == 0 ? pairs : _mm256_add_epi16(narrow_, pairs);
    if (step % chain == chain - 1) {
      wide_ += bits_as<I32>(_mm256_madd_epi16(narrow_, _mm256_set1_epi16(1)));
    }
    // Left alone, compilers rebalance the chain into a tree and spill its branches.
    if constexpr (chain > 1) {
      asm("" : "+x"(narrow_));
    } else {
      asm("" : "+x"(wide_));
    }
  }

  IDATEN_INLINE I32 total() const { return wide_; }

 private:
  // How many pair sums fit in 16 bits: eight for 4-bit codes (8 * 2 * 15 * 127 = 30480).
  static constexpr size_t chain = Bits == 8 ? 1 : size_t{1} << (7 - Bits);

  static IDATEN_INLINE __m256i pair_sums(U32 codes, __m256i activations) {
    if constexpr (Bits == 8) {
      // A pair of 255 x 127 saturates; centred, with the sign moved across, it is at most 32512.
      static_assert(Zero == 128);
      const auto centred = bits_as<__m256i>(codes ^ 0x80808080);
      return _mm256_maddubs_epi16(_mm256_abs_epi8(centred), _mm256_sign_epi8(activations, centred));
    } else {
      return _mm256_maddubs_epi16(bits_as<__m256i>(codes), activations);
    }
  }

  __m256i narrow_;
  I32 wide_;
};

}  // namespace idaten::kernels::avx2
