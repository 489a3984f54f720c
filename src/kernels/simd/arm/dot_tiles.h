// The integer tile of the tiers that have a dot product or a matrix multiply of bytes.
#pragma once

#include "kernels/simd/arm/vectors.h"

namespace idaten::kernels::IDATEN_ISA {

inline constexpr size_t integer_tile_rows = 8;
template <int Bits>
constexpr size_t most_dots = core.most_dots;
inline constexpr DotPass crowded_pass = core.crowded_pass;
inline constexpr size_t rows_worth_decoding = 32;
// Both operands are signed, and a sum that starts from zero starts for free.
inline constexpr int least_signed_bits = 4;

// A block dot of one register. An instruction is volatile assembly, like multiply_add_lane, except
// on in-order cores, which need the compiler to schedule it.
template <bool HasOffset, typename Instruction>
class RegisterDot {
 public:
  IDATEN_INLINE void start(I32 offset) { sum_ = HasOffset ? offset : fresh_zero(); }
  IDATEN_INLINE void add(size_t step, U32 codes, I32 activations) {
    sum_ = Instruction::add(step, bits_as<int8x16_t>(codes), bits_as<int8x16_t>(activations), sum_);
  }
  IDATEN_INLINE I32 total() const { return sum_; }

 private:
  I32 sum_;
};

}  // namespace idaten::kernels::IDATEN_ISA
