// A product of matrices that are used where they lie, unpacked: a few rows times whole vectors.
// A row's arithmetic is the same in a tile of any height.
#pragma once

#include "kernels/simd/factors.h"

namespace idaten::kernels::IDATEN_ISA {

// In vectors.
template <size_t Rows>
constexpr size_t widest_strided_tile =
    4 * (Rows + 1) + factor_registers(Rows) <= vector_registers ? 4 : 2;

inline constexpr size_t strided_tile_columns = widest_strided_tile<strided_tile_rows> * lanes;

// out[row][vector] (+)= sum over steps of left[row][step] * right[step][vector]
struct StridedProduct {
  const float* left;
  size_t left_stride;
  size_t steps;
  size_t vectors;
  float* out;
  size_t out_stride;
  bool accumulate;
};

// A tile's vectors of the right operand, one step after the other. These are of floats.
struct FloatColumns {
  const float* next;
  size_t stride;

  IDATEN_INLINE void start_step(size_t /*step*/) const {}
  IDATEN_INLINE F32 read(size_t vector) const { return load<F32>(next + vector * lanes); }
  IDATEN_INLINE void advance() { next += stride; }
};

template <size_t Steps, size_t Rows, size_t Vectors, typename Columns>
IDATEN_INLINE void add_steps(const StridedProduct& product, Columns& right, size_t first_step,
                             F32 (&sums)[Rows][Vectors]) {
  FactorRun<Steps> factors[Rows];
  IDATEN_UNROLL
  for (size_t step = 0; step < Steps; ++step, right.advance()) {
    right.start_step(first_step + step);
    F32 columns[Vectors];
    IDATEN_UNROLL
    for (size_t vector = 0; vector < Vectors; ++vector) {
      columns[vector] = right.read(vector);
    }
    IDATEN_UNROLL
    for (size_t row = 0; row < Rows; ++row) {
      if (step == 0) {
        factors[row].take(product.left + row * product.left_stride + first_step);
      }
      IDATEN_UNROLL
      for (size_t vector = 0; vector < Vectors; ++vector) {
        factors[row].add_product(step, columns[vector], sums[row][vector]);
      }
    }
  }
}

template <size_t Rows, size_t Vectors, typename Columns>
IDATEN_INLINE void multiply_vectors(const StridedProduct& product, size_t first, Columns right) {
  F32 sums[Rows][Vectors];
  float* out = product.out + first * lanes;
  IDATEN_UNROLL
  for (size_t row = 0; row < Rows; ++row, out = opaque(out + product.out_stride)) {
    IDATEN_UNROLL
    for (size_t vector = 0; vector < Vectors; ++vector) {
      sums[row][vector] = product.accumulate ? load<F32>(out + vector * lanes) : F32{};
    }
  }
  size_t step = 0;
  if constexpr (factor_lanes > 1) {
    for (; step + factor_lanes <= product.steps; step += factor_lanes) {
      add_steps<factor_lanes>(product, right, step, sums);
    }
  }
  for (; step < product.steps; ++step) {
    add_steps<1>(product, right, step, sums);
  }
  const size_t out_stride = product.out_stride;
  out = product.out + first * lanes;
  IDATEN_UNROLL
  for (size_t row = 0; row < Rows; ++row, out = opaque(out + out_stride)) {
    IDATEN_UNROLL
    for (size_t vector = 0; vector < Vectors; ++vector) {
      store(out + vector * lanes, sums[row][vector]);
    }
  }
}

template <size_t Rows>
[[gnu::noinline]] void multiply_strided_rows(const StridedProduct& product, const float* right,
                                             size_t stride) {
  size_t vector = 0;
  if constexpr (widest_strided_tile<Rows> == 4) {
    for (; vector + 4 <= product.vectors; vector += 4) {
      multiply_vectors<Rows, 4>(product, vector, FloatColumns{right + vector * lanes, stride});
    }
  }
  for (; vector + 2 <= product.vectors; vector += 2) {
    multiply_vectors<Rows, 2>(product, vector, FloatColumns{right + vector * lanes, stride});
  }
  if (vector < product.vectors) {
    multiply_vectors<Rows, 1>(product, vector, FloatColumns{right + vector * lanes, stride});
  }
}

// The steps of `right` lie `stride` floats apart.
inline void multiply_strided(size_t rows, const StridedProduct& product, const float* right,
                             size_t stride) {
  with_count<strided_tile_rows>(
      rows, [&](auto count) { multiply_strided_rows<count.value>(product, right, stride); });
}

}  // namespace idaten::kernels::IDATEN_ISA
