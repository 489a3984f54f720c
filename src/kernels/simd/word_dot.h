// A block dot that multiplies even and odd bytes as words, which cannot saturate. The vectors
// included before it give multiply_word_pairs: the sum of the products of two neighbours.
#pragma once

namespace idaten::kernels::IDATEN_ISA {

// Left alone, compilers rebalance a chain of integer sums into a tree and spill its branches.
// Being volatile also keeps g++ from gathering a block's prefetches into one burst.
template <typename Vector>
IDATEN_INLINE Vector chained(Vector sum) {
#ifdef __wasm__
  asm("" : "+r"(sum));
#else
  asm volatile("" : "+v"(sum));
#endif
  return sum;
}

class WordDot {
 public:
  IDATEN_INLINE void start(I32 offset) { sum_ = offset; }

  template <typename WordQuads>
  IDATEN_INLINE void add(size_t /*step*/, U32 codes, const WordQuads& activations) {
    const auto words = bits_as<U16>(codes);
    sum_ = chained(sum_ + multiply_word_pairs(bits_as<I16>(words & 0xff), activations.even));
    sum_ = chained(sum_ + multiply_word_pairs(bits_as<I16>(words >> 8), activations.odd));
  }

  IDATEN_INLINE I32 total() const { return sum_; }

 private:
  I32 sum_;
};

}  // namespace idaten::kernels::IDATEN_ISA
