// The block-dot policy of relaxed SIMD, and of x86 from SSSE3 on without VNNI. The vectors included
// before it give multiply_byte_pairs: the sum of two unsigned-by-signed products in 16 bits. A pair
// of 255 x 127 does not fit, so each tier has its own way for 8-bit codes.
#pragma once

#include "kernels/simd/word_dot.h"

namespace idaten::kernels::IDATEN_ISA {

template <int Bits, bool HasOffset>
class BlockDot {
 public:
  IDATEN_INLINE void start(I32 offset) { wide_ = offset; }

  IDATEN_INLINE void add(size_t step, U32 codes, I32 activations) {
    const I16 pairs = multiply_byte_pairs(codes, activations);
    narrow_ = chained(step % chain == 0 ? pairs : narrow_ + pairs);
    if (step % chain == chain - 1) {
      wide_ += multiply_word_pairs(narrow_, I16{} + 1);
    }
  }

  IDATEN_INLINE I32 total() const { return wide_; }

 private:
  // How many pair sums fit in 16 bits: eight for 4-bit codes (8 * 2 * 15 * 127 = 30480).
  static constexpr size_t chain = size_t{1} << (7 - Bits);

  I16 narrow_;
  I32 wide_;
};

}  // namespace idaten::kernels::IDATEN_ISA
