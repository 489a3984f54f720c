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
  const std::byte* right;
  size_t step_bytes;
  size_t vector_stride_bytes;
  size_t steps;
  size_t vectors;
  float* out;
  size_t out_stride;
  bool accumulate;
  // For f16, which is a KV cache: prefetched at the rate that `right` is read, since pages lie far
  // apart, which the CPU cannot foresee.
  const std::byte* upcoming;
};

template <bool IsF16, size_t Steps, size_t Rows, size_t Vectors>
IDATEN_INLINE void add_steps(const StridedProduct& product, size_t first_vector, size_t first_step,
                             const std::byte*& right, F32 (&sums)[Rows][Vectors]) {
  if constexpr (IsF16) {
    constexpr size_t bytes_per_step = Vectors * lanes * 2;
    prefetch<Steps * bytes_per_step>(product.upcoming + first_vector * lanes * 2 * product.steps +
                                     first_step * bytes_per_step);
  }
  FactorRun<Steps> factors[Rows];
  IDATEN_UNROLL
  for (size_t step = 0; step < Steps; ++step, right += product.step_bytes) {
    F32 columns[Vectors];
    IDATEN_UNROLL
    for (size_t vector = 0; vector < Vectors; ++vector) {
      const std::byte* from = right + vector * product.vector_stride_bytes;
      columns[vector] = IsF16 ? load_f16(from) : load<F32>(from);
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

template <bool IsF16, size_t Rows, size_t Vectors>
IDATEN_INLINE void multiply_vectors(const StridedProduct& product, size_t first) {
  float* out = product.out + first * lanes;
  F32 sums[Rows][Vectors];
  IDATEN_UNROLL
  for (size_t row = 0; row < Rows; ++row) {
    IDATEN_UNROLL
    for (size_t vector = 0; vector < Vectors; ++vector) {
      sums[row][vector] =
          product.accumulate ? load<F32>(out + row * product.out_stride + vector * lanes) : F32{};
    }
  }
  const std::byte* right = product.right + first * product.vector_stride_bytes;
  size_t step = 0;
  if constexpr (factor_lanes > 1) {
    for (; step + factor_lanes <= product.steps; step += factor_lanes) {
      add_steps<IsF16, factor_lanes>(product, first, step, right, sums);
    }
  }
  for (; step < product.steps; ++step) {
    add_steps<IsF16, 1>(product, first, step, right, sums);
  }
  const size_t out_stride = product.out_stride;
  IDATEN_UNROLL
  for (size_t row = 0; row < Rows; ++row) {
    IDATEN_UNROLL
    for (size_t vector = 0; vector < Vectors; ++vector) {
      store(out + row * out_stride + vector * lanes, sums[row][vector]);
    }
  }
}

template <bool IsF16, size_t Rows>
[[gnu::noinline]] void multiply_strided_rows(const StridedProduct& product) {
  size_t vector = 0;
  if constexpr (widest_strided_tile<Rows> == 4) {
    for (; vector + 4 <= product.vectors; vector += 4) {
      multiply_vectors<IsF16, Rows, 4>(product, vector);
    }
  }
  for (; vector + 2 <= product.vectors; vector += 2) {
    multiply_vectors<IsF16, Rows, 2>(product, vector);
  }
  if (vector < product.vectors) {
    multiply_vectors<IsF16, Rows, 1>(product, vector);
  }
}

template <bool IsF16>
void multiply_strided(size_t rows, const StridedProduct& product) {
  with_count<strided_tile_rows>(
      rows, [&](auto count) { multiply_strided_rows<IsF16, count.value>(product); });
}

}  // namespace idaten::kernels::IDATEN_ISA
