// Activations for block-quantised weights: int8 codes, with a scale for each block of a row.
#pragma once

#include "kernels/matmul/integer_rows.h"

namespace idaten::kernels::IDATEN_ISA {

template <typename Scheme>
struct Quantiser {
  using Math = typename Scheme::Math;
  using Activations = typename RowBlock<Math>::Row;

  static IDATEN_INLINE void pack_activations(const float* in, size_t /*count*/, Activations& out) {
    constexpr size_t vectors = block_depth / lanes;
    // Magnitudes compare as integers, where NaN is the largest and so reaches the output. The
    // floor keeps the reciprocal finite.
    I32 magnitude = bits_as<I32>(broadcast(1e-30F));
    IDATEN_UNROLL
    for (size_t vector = 0; vector < vectors; ++vector) {
      magnitude = larger(magnitude, load<I32>(in + vector * lanes) & 0x7fffffff);
    }
    const float largest = bits_as<F32>(largest_of_lanes(magnitude))[0];
    const F32 reciprocal = broadcast(Math::largest_activation / largest);
    const float scale = largest / (Math::largest_activation << Scheme::position);
    out.scale = scale;

    U32 sums[Math::groups] = {};
    U32 row_terms[Math::groups] = {};
    IDATEN_UNROLL
    for (size_t vector = 0; vector < vectors; ++vector) {
      const I32 codes = round_to_integer(load<F32>(in + vector * lanes) * reciprocal);
      store_codes(out.codes + vector * lanes, codes);
      sums[vector * Math::groups / vectors] += bits_as<U32>(codes);
      if constexpr (can_cross<Math>) {
        row_terms[vector * Math::groups / vectors] += crossing_terms(bits_as<U32>(codes));
      }
    }
    IDATEN_UNROLL
    for (size_t group = 0; group < Math::groups; ++group) {
      // The sum of finite values fits; the narrowing keeps that of NaN's codes harmless.
      const auto sum = static_cast<int16_t>(sum_of_lanes(sums[group])[0]);
      out.sum_terms[group] = Math::has_minimum ? bits_as<int32_t>(scale * static_cast<float>(sum))
                                               : -Scheme::zero * sum;
      if constexpr (can_cross<Math>) {
        out.crossed_starts[group] =
            static_cast<int32_t>(bits_as<uint32_t>(rounding_shift) - Scheme::zero * sum -
                                 sum_of_lanes(row_terms[group])[0]);
      }
    }
  }

  static IDATEN_INLINE void interleave_rows(Activations* rows, size_t count)
    requires(dot_rows == 2)
  {
    for (size_t row = 0; row + 1 < count; row += 2) {
      RowBlock<Math>::interleave(rows + row);
    }
  }

 private:
  // What four quads add to a crossed block dot whatever the weights: a0 (a1 - centre) from the
  // third, and a1 (128 - centre) from the fourth.
  static IDATEN_INLINE U32 crossing_terms(U32 codes) {
    static_assert(!can_cross<Math> || lanes == 16);
    const I32 quad = lane_indices() / 4;
    const U32 factors = (quad == 2 ? swap_lanes(codes, 4) : U32{} + 128) - Math::centre;
    return quad >= 2 ? codes * factors : U32{};
  }
};

}  // namespace idaten::kernels::IDATEN_ISA
