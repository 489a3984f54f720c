// A block dot that multiplies even and odd bytes as words, which cannot saturate. The vectors
// included before it give multiply_word_pairs: the sum of the products of two neighbours.
#pragma once

namespace idaten::kernels::IDATEN_ISA {

class WordDot {
 public:
  IDATEN_INLINE void start(I32 offset) { sum_ = offset; }

  IDATEN_INLINE void add(size_t /*step*/, U32 codes, I32 activations) {
    const auto words = bits_as<U16>(codes);
    const I16 even = bits_as<I16>(bits_as<U16>(activations) << 8) >> 8;
    sum_ += multiply_word_pairs(bits_as<I16>(words & 0xff), even) +
            multiply_word_pairs(bits_as<I16>(words >> 8), bits_as<I16>(activations) >> 8);
    // Left alone, compilers rebalance the chain into a tree and spill its branches.
    asm("" : "+v"(sum_));
  }

  IDATEN_INLINE I32 total() const { return sum_; }

 private:
  I32 sum_;
};

}  // namespace idaten::kernels::IDATEN_ISA
