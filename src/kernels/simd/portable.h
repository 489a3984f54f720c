// All that an ISA must provide, without intrinsics, at the width of `vector_bytes`.
#pragma once

#include "kernels/simd/portable_vectors.h"

namespace idaten::kernels::IDATEN_ISA {

inline constexpr bool has_tall_integer_tiles = false;

// Rounds twice: a fused one would be a library call on CPUs without the instruction.
IDATEN_INLINE F32 multiply_add(F32 a, F32 b, F32 c) {
  return a * b + c;
}

// The block-dot policy. Each lane sums (code - zero) * activation exactly, four bytes a step, for
// unsigned codes of `Bits` bits and signed activations within +-127. `offset` is -zero times the
// sum of the activations; `step` counts from 0 and ends at a multiple of 4.
template <int Bits, bool HasOffset>
class BlockDot {
 public:
  IDATEN_INLINE void start(I32 offset) { sum_ = offset; }

  IDATEN_INLINE void add(size_t /*step*/, U32 codes, I32 activations) {
#ifdef __ARM_FEATURE_SIMD32
    // ARMv6 multiplies two words in a general register. g++ takes minutes over the other form.
    IDATEN_UNROLL
    for (size_t lane = 0; lane < lanes; ++lane) {
      const auto add_words = [&](int shift, int32_t sum) {
        return __builtin_arm_smlad(__builtin_arm_uxtb16(codes[lane] >> shift),
                                   __builtin_arm_sxtb16(activations[lane] >> shift), sum);
      };
      sum_[lane] = add_words(8, add_words(0, sum_[lane]));
    }
#else
    const auto weights = bits_as<U16>(codes);
    const I16 even =
        bits_as<I16>(weights & 0xff) * (bits_as<I16>(bits_as<U16>(activations) << 8) >> 8);
    const I16 odd = bits_as<I16>(weights >> 8) * (bits_as<I16>(activations) >> 8);
    // One product of 255 x 127 fits in 16 bits; two fit only for narrower codes.
    sum_ += Bits < 8 ? add_halves(even + odd) : add_halves(even) + add_halves(odd);
#endif
  }

  IDATEN_INLINE I32 total() const { return sum_; }

 private:
  I32 sum_;
};

}  // namespace idaten::kernels::IDATEN_ISA
