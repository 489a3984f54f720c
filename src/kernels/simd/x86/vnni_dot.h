// The block-dot policy of VNNI, at the width of the vectors included before it.
#pragma once

namespace idaten::kernels::IDATEN_ISA {

// The instruction can read its activations itself, so the block dot gets only their address.
IDATEN_INLINE const int8_t* load_quads(const int8_t* codes, size_t quad) {
  return codes + 4 * quad;
}

// With the intrinsic, g++ copies the sum to another register and back around each step.
template <int Bits, bool HasOffset>
class BlockDot {
 public:
  IDATEN_INLINE void start(I32 offset) { sum_ = offset; }

  IDATEN_INLINE void add(size_t step, U32 codes, const int8_t* quad) {
    const I32 activations = I32{} + load<int32_t>(quad);
    I32 sum = sum_;  // As an operand, the member would keep the whole tile in memory.
    if constexpr (vector_bytes == 32) {  // NOLINT(bugprone-branch-clone): the assembly differs.
      asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(codes), "x"(activations));
    } else if (step % 3 != 1) {
      asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(codes), "v"(activations));
    } else {
      // This saves an instruction and costs a load for each panel. In every step, it would be 7%
      // slower on Zen 5.
      const auto& bytes = *reinterpret_cast<const int8_t(*)[4]>(quad);
      asm("vpdpbusd %2%{1to16%}, %1, %0" : "+v"(sum) : "v"(codes), "m"(bytes));
    }
    sum_ = sum;
  }

  IDATEN_INLINE I32 total() const { return sum_; }

 private:
  I32 sum_;
};

}  // namespace idaten::kernels::IDATEN_ISA
