// Activations for block-quantised weights: int8 codes, with a scale for each block of a row.
#pragma once

#include "kernels/matmul/integer_rows.h"

namespace idaten::kernels::IDATEN_ISA {

// Lane i of the result combines the lanes of vector i.
template <typename Vector, typename Combine>
IDATEN_INLINE Vector combine_each(Vector (&vectors)[lanes], const Combine& combine) {
  IDATEN_UNROLL
  for (size_t count = lanes / 2; count != 0; count /= 2) {
    IDATEN_UNROLL
    for (size_t index = 0; index < count; ++index) {
      const Vector first = vectors[2 * index];
      const Vector second = vectors[2 * index + 1];
      vectors[index] =
          combine(alternate_lanes(0, first, second), alternate_lanes(1, first, second));
    }
  }
  return vectors[0];
}

[[gnu::noinline]] inline U32 sum_each(U32 (&vectors)[lanes]) {
  return combine_each(vectors, [](U32 first, U32 second) { return first + second; });
}

// The largest magnitude in each of `count` blocks. They compare as integers, where NaN is the
// largest and so reaches the output. A floor keeps their reciprocals finite.
[[gnu::noinline]] inline F32 largest_magnitudes(const float* in, size_t count) {
  I32 magnitudes[lanes];
#pragma GCC unroll 1
  for (size_t block = 0; block < lanes; ++block) {
    const float* own = in + smaller(block, count - 1) * block_depth;
    I32 magnitude = bits_as<I32>(broadcast(1e-30F));
    IDATEN_UNROLL
    for (size_t first = 0; first < block_depth; first += lanes) {
      magnitude = larger(magnitude, load<I32>(own + first) & 0x7fffffff);
    }
    magnitudes[block] = magnitude;
  }
  return bits_as<F32>(
      combine_each(magnitudes, [](I32 first, I32 second) { return larger(first, second); }));
}

// What a block's vector of codes adds to a crossed block dot whatever the weights: a0 (a1 - centre)
// from the first quad of a crossed pair, and a1 (128 - centre) from the second.
template <typename Math>
IDATEN_INLINE U32 crossing_terms(U32 codes, size_t vector) {
  static_assert(!can_cross<Math> || lanes >= 8);
  const I32 quad = (lane_indices() + static_cast<int32_t>(vector * lanes)) / 4;
  const U32 factors = (quad % 2 == 0 ? swap_lanes(codes, 4) : U32{} + 128) - Math::centre;
  return is_crossed(quad) ? codes * factors : U32{};
}

// Up to `lanes` blocks of a row, to every `rows`th place. Each has a lane for its scale and sums,
// which spares it the chain of shuffles and divisions that it would wait for alone.
template <typename Scheme, typename Activations>
IDATEN_INLINE void quantise_blocks(const float* in, size_t count, size_t rows, Activations* out) {
  using Math = typename Scheme::Math;
  constexpr size_t vectors = block_depth / lanes;
  const F32 largest = largest_magnitudes(in, count);
  const F32 reciprocals = static_cast<float>(Math::largest_activation) / largest;
  const F32 scales = largest / static_cast<float>(Math::largest_activation << Scheme::position);

  // Unsigned, because the codes of NaN are anything.
  U32 sums[Math::groups][lanes];
  U32 row_terms[Math::groups][lanes];
#pragma GCC unroll 1
  for (size_t block = 0; block < lanes; ++block) {
    U32 sum[Math::groups] = {};
    U32 row_term[Math::groups] = {};
    if (block < count) {
      prefetch<sizeof(float) * block_depth>(
          reinterpret_cast<const std::byte*>(in + block * block_depth) + 2 * prefetch_distance);
      out[block * rows].scale = scales[block];
      IDATEN_UNROLL
      for (size_t vector = 0; vector < vectors; ++vector) {
        const I32 codes = round_to_integer(load<F32>(in + block * block_depth + vector * lanes) *
                                           reciprocals[block]);
        store_codes(out[block * rows].codes + vector * lanes, codes);
        sum[vector * Math::groups / vectors] += bits_as<U32>(codes);
        if constexpr (can_cross<Math>) {
          row_term[vector * Math::groups / vectors] +=
              crossing_terms<Math>(bits_as<U32>(codes), vector);
        }
      }
    }
    for (size_t group = 0; group < Math::groups; ++group) {
      sums[group][block] = sum[group];
      row_terms[group][block] = row_term[group];
    }
  }

  for (size_t group = 0; group < Math::groups; ++group) {
    // The sum of finite values fits 16 bits; narrowing to those keeps that of NaN's codes harmless.
    const I32 sum = bits_as<I32>(sum_each(sums[group]) << 16) >> 16;
    const I32 offsets = -Scheme::zero * sum;
    const I32 terms = Math::has_minimum ? bits_as<I32>(scales * to_float(sum)) : offsets;
    U32 starts = bits_as<U32>(offsets) + bits_as<uint32_t>(rounding_shift);
    if constexpr (can_cross<Math>) {
      starts -= sum_each(row_terms[group]);
    }
#pragma GCC unroll 1
    for (size_t block = 0; block < count; ++block) {
      out[block * rows].sum_terms[Activations::first_float + group] = terms[block];
      if constexpr (Activations::first_float != 0) {
        out[block * rows].sum_terms[group] = offsets[block];
      }
      if constexpr (can_cross<Math>) {
        out[block * rows].crossed_starts[group] = static_cast<int32_t>(starts[block]);
      }
    }
  }
}

// A tile is [block][row], so the product reads it front to back.
template <typename Scheme>
void quantise_tile(const float* in, size_t stride, size_t rows, size_t depth, std::byte* tile) {
  using Rows = RowBlock<typename Scheme::Math>;
  auto* out = reinterpret_cast<typename Rows::Row*>(tile);
  const size_t blocks = depth / block_depth;
  for (size_t row = 0; row < rows; ++row) {
    for (size_t block = 0; block < blocks; block += lanes) {
      quantise_blocks<Scheme>(in + row * stride + block * block_depth,
                              smaller(lanes, blocks - block), rows, out + block * rows + row);
    }
  }
  if constexpr (dot_rows == 2) {
    for (size_t block = 0; block < blocks; ++block) {
      for (size_t row = 0; row + 1 < rows; row += 2) {
        Rows::interleave(out + block * rows + row);
      }
    }
  }
}

}  // namespace idaten::kernels::IDATEN_ISA
