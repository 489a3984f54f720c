// The bf16 matrix multiply, which so far every core with the int8 one has too.
#pragma once

#include "kernels/simd/i8mm.h"

namespace idaten::kernels::IDATEN_ISA {

// matmul/bf16_product.h says what this policy must do.
struct Bf16Dot {
  static constexpr size_t step_depth = 4;
  // With two panels that is 24 sums and four vectors of weights.
  static constexpr size_t tile_rows = 12;
  static constexpr bool sums_are_squares = true;

  template <size_t Rows, size_t Panels>
  class Tile {
   public:
    // A row without a partner takes the upper row of two squares for the length of a block.
    IDATEN_INLINE explicit Tile(const F32 (&sums)[Rows][Panels]) {
      IDATEN_UNROLL
      for (size_t panel = 0; panel < Panels; ++panel) {
        IDATEN_UNROLL
        for (size_t row = 0; row < Rows; ++row) {
          squares_[row][panel] = sums[row][panel];
        }
        if constexpr (Rows % 2 == 1) {
          squares_[Rows][panel] = vextq_f32(sums[Rows - 1][panel], sums[Rows - 1][panel], 2);
        }
      }
    }

    IDATEN_INLINE void add(const std::byte* terms, size_t row_bytes, size_t step,
                           const U32 (&weights)[Panels][2]) {
      IDATEN_UNROLL
      for (size_t row = 0; row < Rows; row += 2) {
        const std::byte* from = terms + row * row_bytes;
        const uint64x2_t factors = row + 1 < Rows ? load<uint64x2_t>(from + 16 * step)
                                                  : uint64x2_t{load<uint64_t>(from + 8 * step), 0};
        IDATEN_UNROLL
        for (size_t square = 0; square < 2 * Panels; ++square) {
          F32& sums = squares_[row + square % 2][square / 2];
          sums = multiply_squares(factors, weights[square / 2][square % 2], sums);
        }
      }
    }

    IDATEN_INLINE void finish(F32 (&sums)[Rows][Panels]) const {
      IDATEN_UNROLL
      for (size_t panel = 0; panel < Panels; ++panel) {
        IDATEN_UNROLL
        for (size_t row = 0; row < Rows; ++row) {
          sums[row][panel] = squares_[row][panel];
        }
        if constexpr (Rows % 2 == 1) {
          sums[Rows - 1][panel] = vcombine_f32(vget_low_f32(squares_[Rows - 1][panel]),
                                               vget_low_f32(squares_[Rows][panel]));
        }
      }
    }

   private:
    static IDATEN_INLINE F32 multiply_squares(uint64x2_t rows, U32 columns, F32 sums) {
      asm volatile("bfmmla %0.4s, %1.8h, %2.8h" : "+w"(sums) : "w"(rows), "w"(columns));
      return sums;
    }

    F32 squares_[Rows + Rows % 2][Panels];
  };
};

}  // namespace idaten::kernels::IDATEN_ISA
