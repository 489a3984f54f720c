// A product of matrices that are used where they lie, unpacked: a few rows times whole vectors.
// A row's arithmetic is the same in a tile of any height.
#pragma once

#include "kernels/simd/simd.h"

namespace idaten::kernels::IDATEN_ISA {

inline constexpr size_t strided_tile_rows = 6;

template <size_t Rows>
constexpr size_t widest_strided_tile = 4 * (Rows + 1) < vector_registers ? 4 : 2;  // In vectors.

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

template <bool IsF16, size_t Rows, size_t Vectors>
IDATEN_INLINE void multiply_vectors(const StridedProduct& product, size_t first) {
  constexpr size_t bytes_per_step = Vectors * lanes * 2;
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
  for (size_t step = 0; step < product.steps; ++step, right += product.step_bytes) {
    if constexpr (IsF16) {
      prefetch<bytes_per_step>(product.upcoming + first * lanes * 2 * product.steps +
                               step * bytes_per_step);
    }
    F32 columns[Vectors];
    IDATEN_UNROLL
    for (size_t vector = 0; vector < Vectors; ++vector) {
      const std::byte* from = right + vector * product.vector_stride_bytes;
      columns[vector] = IsF16 ? load_f16(from) : load<F32>(from);
    }
    IDATEN_UNROLL
    for (size_t row = 0; row < Rows; ++row) {
      const F32 factor = broadcast(product.left[row * product.left_stride + step]);
      IDATEN_UNROLL
      for (size_t vector = 0; vector < Vectors; ++vector) {
        sums[row][vector] = multiply_add(factor, columns[vector], sums[row][vector]);
      }
    }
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
