// AVX-512 with VNNI and BF16: Cooper Lake, Zen 4 and later.
#pragma once

#include "kernels/simd/avx512vnni.h"

namespace idaten::kernels::IDATEN_ISA {

// matmul/bf16_product.h says what this policy must do.
struct Bf16Dot {
  static constexpr size_t step_depth = 2;
  static constexpr size_t tile_rows = 8;
  static constexpr bool sums_are_squares = false;

  template <size_t Rows, size_t Panels>
  class Tile {
   public:
    IDATEN_INLINE explicit Tile(const F32 (&sums)[Rows][Panels]) { copy(sums, sums_); }

    IDATEN_INLINE void add(const std::byte* terms, size_t row_bytes, size_t step,
                           const U32 (&weights)[Panels][1]) {
      IDATEN_UNROLL
      for (size_t row = 0; row < Rows; ++row) {
        const U32 pair = U32{} + load<uint32_t>(terms + row * row_bytes + 4 * step);
        IDATEN_UNROLL
        for (size_t panel = 0; panel < Panels; ++panel) {
          // With the intrinsic, g++ copies the sum to another register and back around each step.
          asm("vdpbf16ps %2, %1, %0" : "+v"(sums_[row][panel]) : "v"(weights[panel][0]), "v"(pair));
        }
      }
    }

    IDATEN_INLINE void finish(F32 (&sums)[Rows][Panels]) const { copy(sums_, sums); }

   private:
    static IDATEN_INLINE void copy(const F32 (&from)[Rows][Panels], F32 (&to)[Rows][Panels]) {
      IDATEN_UNROLL
      for (size_t row = 0; row < Rows; ++row) {
        IDATEN_UNROLL
        for (size_t panel = 0; panel < Panels; ++panel) {
          to[row][panel] = from[row][panel];
        }
      }
    }

    F32 sums_[Rows][Panels];
  };
};

}  // namespace idaten::kernels::IDATEN_ISA
