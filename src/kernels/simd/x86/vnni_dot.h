// The block-dot policy of VNNI, at the width of the vectors included before it.
#pragma once

namespace idaten::kernels::IDATEN_ISA {

// With the intrinsic, g++ copies the sum to another register and back around each step.
IDATEN_INLINE I32 add_quads(I32 sum, U32 codes, I32 activations) {
  if constexpr (vector_bytes == 64) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(codes), "v"(activations));
  } else {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(codes), "x"(activations));
  }
  return sum;
}

template <int Bits, int Zero>
class BlockDot {
 public:
  IDATEN_INLINE void start(I32 offset) { sum_ = offset; }

  IDATEN_INLINE void add(size_t /*step*/, U32 codes, I32 activations) {
    sum_ = add_quads(sum_, codes, activations);
  }

  IDATEN_INLINE I32 total() const { return sum_; }

 private:
  I32 sum_;
};

}  // namespace idaten::kernels::IDATEN_ISA
