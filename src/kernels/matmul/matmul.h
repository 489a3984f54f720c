// Matmul from one row to many: which tiles cover a task, for each weight format.
#pragma once

#include "kernels/matmul/tile.h"

namespace idaten::kernels::IDATEN_ISA {

template <typename Product>
size_t panel_bytes(size_t depth) {
  return Product::block_offset(pieces(depth, block_depth));
}

inline size_t no_scratch(size_t /*depth*/) {
  return 0;
}

// A tile is [block][row], so the product reads it front to back.
template <typename Product>
void pack_activations(const float* in, size_t stride, size_t rows, size_t depth, std::byte* tile) {
  auto* blocks = reinterpret_cast<typename Product::Activations*>(tile);
  for (size_t row = 0; row < rows; ++row) {
    for (size_t column = 0; column < depth; column += block_depth) {
      Product::pack_activations(in + row * stride + column, smaller(block_depth, depth - column),
                                blocks[column / block_depth * rows + row]);
    }
  }
  if constexpr (requires { Product::interleave_rows(blocks, rows); }) {
    for (size_t block = 0; rows > 1 && block < pieces(depth, block_depth); ++block) {
      Product::interleave_rows(blocks + block * rows, rows);
    }
  }
}

template <typename Product>
void multiply_pair(const Matmul& matmul, const MatmulTask& task, size_t pair,
                   const std::byte* const* panels) {
  const size_t end_row = task.first_row + task.rows;
  for (size_t row = task.first_row; row < end_row; row += Product::tile_rows) {
    with_count<Product::tile_rows>(smaller(Product::tile_rows, end_row - row), [&](auto rows) {
      multiply_tile<Product, rows.value, 2>(matmul, row, pair, panels);
    });
  }
}

// For tasks of up to `MostRows` rows.
template <typename Product, size_t MostRows = ~size_t{0}>
void multiply(const Matmul& matmul, const MatmulTask& task, std::byte* /*scratch*/) {
  // Few rows are bound by memory, and leave the registers for a whole bundle's four streams.
  constexpr size_t bundle_rows = smaller(smaller<size_t>(Product::tile_rows / 2, 4), MostRows);
  const size_t stride = panel_bytes<Product>(matmul.depth);
  const size_t quarter = matmul.bundles * stride;
  for (size_t bundle = task.first_bundle; bundle < task.first_bundle + task.bundles; ++bundle) {
    const std::byte* first = matmul.weights + bundle * stride;
    const std::byte* const panels[4] = {first, first + 2 * quarter, first + quarter,
                                        first + 3 * quarter};
    if (task.rows <= bundle_rows) {
      with_count<bundle_rows>(task.rows, [&](auto rows) {
        multiply_tile<Product, rows.value, 4>(matmul, task.first_row, bundle, panels);
      });
    } else if constexpr (MostRows > bundle_rows) {
      multiply_pair<Product>(matmul, task, bundle, panels);
      multiply_pair<Product>(matmul, task, bundle + matmul.bundles, panels + 2);
    }
  }
}

template <typename Product, auto Multiply = multiply<Product>>
constexpr MatmulKernel kernel_for = {
    .panel_width = lanes,
    .tile_rows = Product::tile_rows,
    .activation_block_bytes = sizeof(typename Product::Activations),
    .panel_bytes = panel_bytes<Product>,
    .scratch_bytes = no_scratch,
    .pack_column = Product::pack_column,
    .unpack_column = Product::unpack_column,
    .pack_activations = pack_activations<Product>,
    .multiply = Multiply,
};

consteval MatmulKernel with_rounding(MatmulKernel exact, const MatmulKernel& rounding) {
  exact.rounding = &rounding;
  return exact;
}

}  // namespace idaten::kernels::IDATEN_ISA
