// The Arm64 baseline, as on Cortex-A53 to A73, and ARMv7's NEON.
#pragma once

#ifdef __aarch64__
#include "kernels/simd/arm/vectors.h"
#else
#include "kernels/simd/arm/vectors32.h"
#endif

namespace idaten::kernels::IDATEN_ISA {

// A block dot takes two registers, and four for whole bytes.
inline constexpr size_t integer_tile_rows = vector_registers / 8;
template <int Bits>
constexpr size_t most_dots = vector_registers / (Bits == 8 ? 8 : 4);
inline constexpr DotPass crowded_pass = {vector_registers / 16, 2, 2};
inline constexpr size_t rows_worth_decoding = 20;
inline constexpr int least_signed_bits = 8;

// Bytes multiply to words, so a vector of codes has a low and a high vector of products. They add
// up as words for as long as they fit.
template <int Bits, bool HasOffset>
class BlockDot {
 public:
  IDATEN_INLINE void start(I32 offset) { sum_ = offset; }

  IDATEN_INLINE void add(size_t step, U32 codes, I32 activations) {
    const auto weights = bits_as<int8x16_t>(codes);
    const auto factors = bits_as<int8x16_t>(activations);
    if (step % chain == 0) {
      low_ = vmull_s8(vget_low_s8(weights), vget_low_s8(factors));
      high_ = vmull_high_s8(weights, factors);
    } else {
      low_ = vmlal_s8(low_, vget_low_s8(weights), vget_low_s8(factors));
      high_ = vmlal_high_s8(high_, weights, factors);
    }
    if (step % chain != chain - 1) {
      return;
    }
    if constexpr (Bits == 8) {
      static_assert(!HasOffset);
      sum_ = step < chain ? vpaddlq_s16(low_) : vpadalq_s16(sum_, low_);
      high_sum_ = step < chain ? vpaddlq_s16(high_) : vpadalq_s16(high_sum_, high_);
    } else {
      sum_ = vpadalq_s16(sum_, vpaddq_s16(low_, high_));
    }
  }

  IDATEN_INLINE I32 total() const {
    return Bits == 8 ? bits_as<I32>(vpaddq_s32(sum_, high_sum_)) : sum_;
  }

 private:
  // Two products of whole bytes fit (2 * 128 * 127 = 32512). Narrower codes leave room to add
  // neighbouring words too (8 * 2 * 15 * 127 = 30480), and so need only one wide sum.
  static constexpr size_t chain = Bits == 8 ? 2 : size_t{1} << (7 - Bits);

  I16 low_;
  I16 high_;
  I32 sum_;
  I32 high_sum_;
};

}  // namespace idaten::kernels::IDATEN_ISA
