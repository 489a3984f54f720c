// Matmul from one row to many: which tiles cover a task, for each weight format.
#pragma once

#include "kernels/matmul/integer_product.h"
#include "kernels/matmul/tile.h"

namespace idaten::kernels::IDATEN_ISA {

// Floats and whole bytes have nothing to gain from being decoded ahead.
template <typename Product>
constexpr bool can_decode = requires { requires Product::Scheme::bits < 8; };

template <typename Product>
size_t panel_bytes(size_t depth) {
  return Product::block_offset(pieces(depth, block_depth));
}

template <typename Product>
size_t scratch_bytes(size_t depth) {
  if constexpr (can_decode<Product>) {
    return 2 * Product::Decoded::block_offset(depth / block_depth);
  }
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
void decode_pair(const Matmul& matmul, const std::byte* const* panels,
                 std::byte* const (&decoded)[2]) {
  using Block = typename Product::Decoded::Block;
  const size_t end = matmul.segment_ends[matmul.segments - 1];
  for (size_t block = matmul.first_block; block < end; ++block) {
    for (size_t half = 0; half < 2; ++half) {
      prefetch<Product::block_bytes>(panels[half] + Product::block_offset(block) +
                                     prefetch_distance);
      Product::decode_block(panels[half], block, reinterpret_cast<Block*>(decoded[half])[block]);
    }
  }
}

template <typename Product, bool Prefetch>
void multiply_rows(const Matmul& matmul, size_t first_row, size_t end_row, size_t pair,
                   const std::byte* const* panels) {
  for (size_t row = first_row; row < end_row; row += Product::tile_rows) {
    with_count<Product::tile_rows>(smaller(Product::tile_rows, end_row - row), [&](auto rows) {
      multiply_tile<Product, rows.value, 2, Prefetch>(matmul, row, pair, panels);
    });
  }
}

template <typename Product>
void multiply_pair(const Matmul& matmul, const MatmulTask& task, size_t pair,
                   const std::byte* const* panels, std::byte* scratch) {
  size_t row = task.first_row;
  const size_t end_row = row + task.rows;
  if constexpr (can_decode<Product>) {
    if (task.rows >= rows_worth_decoding) {
      std::byte* const decoded[2] = {scratch, scratch + scratch_bytes<Product>(matmul.depth) / 2};
      decode_pair<Product>(matmul, panels, decoded);
      for (; row + Product::tile_rows <= end_row; row += Product::tile_rows) {
        multiply_tile<IntegerProduct<typename Product::Decoded>, Product::tile_rows, 2, false>(
            matmul, row, pair, decoded);
      }
    }
  }
  multiply_rows<Product, true>(matmul, row, end_row, pair, panels);
}

template <typename Product>
void multiply(const Matmul& matmul, const MatmulTask& task, std::byte* scratch) {
  // Few rows are bound by memory, and leave the registers for a whole bundle's four streams.
  constexpr size_t bundle_rows = smaller<size_t>(Product::tile_rows / 2, 4);
  const size_t stride = panel_bytes<Product>(matmul.depth);
  const size_t quarter = matmul.bundles * stride;
  for (size_t bundle = task.first_bundle; bundle < task.first_bundle + task.bundles; ++bundle) {
    const std::byte* first = matmul.weights + bundle * stride;
    const std::byte* const panels[4] = {first, first + 2 * quarter, first + quarter,
                                        first + 3 * quarter};
    if (task.rows <= bundle_rows) {
      with_count<bundle_rows>(task.rows, [&](auto rows) {
        multiply_tile<Product, rows.value, 4, true>(matmul, task.first_row, bundle, panels);
      });
    } else {
      multiply_pair<Product>(matmul, task, bundle, panels, scratch);
      multiply_pair<Product>(matmul, task, bundle + matmul.bundles, panels + 2, scratch);
    }
  }
}

template <typename Product, auto Multiply = multiply<Product>,
          auto ScratchBytes = scratch_bytes<Product>>
constexpr MatmulKernel kernel_for = {
    .panel_width = lanes,
    .tile_rows = Product::tile_rows,
    .activation_block_bytes = sizeof(typename Product::Activations),
    .panel_bytes = panel_bytes<Product>,
    .scratch_bytes = ScratchBytes,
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
