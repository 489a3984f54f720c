// The block-dot policy of x86 without VNNI, at the width of the vectors included before it.
#pragma once

namespace idaten::kernels::IDATEN_ISA {

template <int Bits, int Zero>
class BlockDot {
 public:
  IDATEN_INLINE void start(I32 offset) { wide_ = offset; }

  IDATEN_INLINE void add(size_t step, U32 codes, I32 activations) {
    // Left alone, compilers rebalance each chain into a tree and spill its branches.
    if constexpr (Bits == 8) {
      // A pair of 255 x 127 would saturate, so even and odd bytes multiply as words.
      const auto words = bits_as<U16>(codes);
      const I16 even = bits_as<I16>(bits_as<U16>(activations) << 8) >> 8;
      wide_ += multiply_word_pairs(bits_as<I16>(words & 0xff), even) +
               multiply_word_pairs(bits_as<I16>(words >> 8), bits_as<I16>(activations) >> 8);
      asm("" : "+v"(wide_));
    } else {
      // How many pair sums fit in 16 bits: eight for 4-bit codes (8 * 2 * 15 * 127 = 30480).
      constexpr size_t chain = size_t{1} << (7 - Bits);
      const I16 pairs = multiply_byte_pairs(codes, activations);
      narrow_ = step % chain == 0 ? pairs : narrow_ + pairs;
      if (step % chain == chain - 1) {
        wide_ += multiply_word_pairs(narrow_, I16{} + 1);
      }
      asm("" : "+v"(narrow_));
    }
  }

  IDATEN_INLINE I32 total() const { return wide_; }

 private:
  I16 narrow_;
  I32 wide_;
};

}  // namespace idaten::kernels::IDATEN_ISA
