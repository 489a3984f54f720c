// AVX2 with FMA and F16C: Haswell, Zen 1 and later.
#pragma once

#include "kernels/simd/x86/ymm.h"
// The policy stands on the vectors.
#include "kernels/simd/pair_dot.h"

namespace idaten::kernels::IDATEN_ISA {

inline constexpr size_t integer_tile_rows = 4;
inline constexpr size_t rows_worth_decoding = 24;

// On Zen 5 this is faster than WordDot, which has as much arithmetic and twice the broadcasts.
inline constexpr int least_signed_bits = 8;

template <>
class BlockDot<8, false> {
 public:
  IDATEN_INLINE void start(I32 offset) { sum_ = offset; }

  // With the code's sign moved to the activation, a pair is at most 2 * 128 * 127 = 32512.
  IDATEN_INLINE void add(size_t /*step*/, U32 codes, I32 activations) {
    const auto signs = bits_as<__m256i>(codes);
    const __m256i pairs = _mm256_maddubs_epi16(
        _mm256_abs_epi8(signs), _mm256_sign_epi8(bits_as<__m256i>(activations), signs));
    sum_ = chained(sum_ + multiply_word_pairs(bits_as<I16>(pairs), I16{} + 1));
  }

  IDATEN_INLINE I32 total() const { return sum_; }

 private:
  I32 sum_;
};

}  // namespace idaten::kernels::IDATEN_ISA
