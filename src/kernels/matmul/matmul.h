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

// A tile's own panels, `distance` bytes ahead.
template <typename Product>
IDATEN_INLINE Lookahead lookahead(const Matmul& matmul, ptrdiff_t distance) {
  return {static_cast<ptrdiff_t>(matmul.first_block * Product::block_bytes) + distance,
          Product::block_bytes};
}

// So few rows are bound by memory, and leave the registers for a whole bundle's four panels.
template <typename Product>
inline constexpr size_t short_tile_rows = smaller<size_t>(Product::tile_rows / 2, 4);

// `to_next` is how far away the pair lies that comes next.
template <typename Product, size_t MostRows>
void multiply_pair(const Matmul& matmul, const MatmulTask& task, size_t pair,
                   const std::byte* const* panels, ptrdiff_t to_next) {
  const size_t blocks = matmul.segment_ends[matmul.segments - 1] - matmul.first_block;
  // A few tiles take about as long as memory does, so it must never wait for them. One alone has
  // only two streams, and looks further ahead the taller it is. Several share the fetching of the
  // next pair.
  const bool is_alone = has_deep_prefetch && task.rows <= Product::tile_rows;
  const bool shares = has_deep_prefetch && !is_alone && task.rows <= 6 * Product::tile_rows;
  constexpr auto usual = static_cast<ptrdiff_t>(prefetch_distance);
  const ptrdiff_t deep = (task.rows <= short_tile_rows<Product> ? 2 : 4) * usual;
  Lookahead ahead = lookahead<Product>(matmul, shares ? to_next : is_alone ? deep : usual);
  for (size_t row = 0; row < task.rows; row += Product::tile_rows) {
    const size_t height = smaller(Product::tile_rows, task.rows - row);
    if (shares) {
      ahead.step = static_cast<ptrdiff_t>(pieces(height * Product::block_bytes, task.rows));
    }
    with_count<smaller(Product::tile_rows, MostRows)>(height, [&](auto rows) {
      multiply_tile<Product, rows.value, 2>(matmul, task.first_row + row, pair, panels, ahead);
    });
    ahead.offset += shares ? ahead.step * static_cast<ptrdiff_t>(blocks) : 0;
  }
}

// For tasks of up to `MostRows` rows.
template <typename Product, size_t MostRows = ~size_t{0}>
void multiply(const Matmul& matmul, const MatmulTask& task, std::byte* /*scratch*/) {
  // With two panels, a row of f32 weights in the cache would wait for its own sums.
  constexpr bool is_f32 = Product::block_bytes == block_depth * vector_bytes;
  constexpr size_t streams = is_f32 ? 4 : weight_streams;
  constexpr size_t bundle_rows = streams == 4 ? smaller(short_tile_rows<Product>, MostRows) : 0;
  const size_t stride = panel_bytes<Product>(matmul.depth);
  const size_t half = 2 * matmul.bundles * stride;
  const size_t end = task.first_bundle + task.bundles;
  if constexpr (bundle_rows != 0) {
    if (task.rows <= bundle_rows) {
      for (size_t bundle = task.first_bundle; bundle < end; ++bundle) {
        const std::byte* first = matmul.weights + bundle * stride;
        const std::byte* const panels[4] = {first, first + half, first + half / 2,
                                            first + half / 2 + half};
        with_count<bundle_rows>(task.rows, [&](auto rows) {
          multiply_tile<Product, rows.value, 4>(matmul, task.first_row, bundle, panels,
                                                lookahead<Product>(matmul, prefetch_distance));
        });
      }
      return;
    }
  }
  if constexpr (MostRows > bundle_rows) {
    const auto pair_at = [&](size_t turn) {
      return pair_on_turn(matmul, turn, task.rows <= Product::tile_rows ? streams : 4);
    };
    for (size_t turn = 2 * task.first_bundle; turn < 2 * end; ++turn) {
      const size_t pair = pair_at(turn);
      const std::byte* first = matmul.weights + pair * stride;
      const std::byte* const panels[2] = {first, first + half};
      const size_t to_next = (pair_at(turn + 1) - pair) * stride;
      multiply_pair<Product, MostRows>(matmul, task, pair, panels, static_cast<ptrdiff_t>(to_next));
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
    .pack_panel = Product::pack_panel,
    .unpack_column = Product::unpack_column,
    .pack_activations = pack_activations<Product>,
    .multiply = Multiply,
};

consteval MatmulKernel with_rounding(MatmulKernel exact, const MatmulKernel& rounding) {
  exact.rounding = &rounding;
  return exact;
}

}  // namespace idaten::kernels::IDATEN_ISA
