// Float matmul for many rows. The first tile to read a pair of panels would wait for memory, so
// the tiles before it each fetch a share of that pair into the L2 cache. Their own panels are then
// near enough for the hardware to prefetch.
#pragma once

#include "kernels/matmul/matmul.h"

namespace idaten::kernels::IDATEN_ISA {

// Shorter tasks are multiply_pair's.
inline constexpr size_t least_tall_tiles = 8;

// Only the first `Live` panels of a pair hold columns, and the sums of any other stay zero.
template <typename Product, size_t Live>
struct TallProduct : Product {
  static constexpr size_t share_lines = pieces(Product::block_bytes / least_tall_tiles, cache_line);

  template <bool Prefetch, size_t Rows>
  static IDATEN_INLINE void accumulate(const typename Product::Activations* rows,
                                       const std::byte* const (&pair)[2], size_t block,
                                       ptrdiff_t ahead, F32 (&sums)[Rows][2]) {
    const std::byte* panels[Live];
    for_each_pair<Live, share_lines>([&](size_t panel, size_t line) {
      panels[panel] = pair[panel];
      __builtin_prefetch(pair[panel] + ahead + line * cache_line, 0, 2);
    });
    F32 live[Rows][Live];
    for_each_pair<Rows, Live>(
        [&](size_t row, size_t panel) { live[row][panel] = sums[row][panel]; });
    Product::template accumulate<false>(rows, panels, block, 0, live);
    for_each_pair<Rows, Live>(
        [&](size_t row, size_t panel) { sums[row][panel] = live[row][panel]; });
  }
};

template <typename Product>
void multiply_tall(const Matmul& matmul, const MatmulTask& task, std::byte* scratch) {
  constexpr size_t tile_rows = Product::tile_rows;
  const size_t tiles = task.rows / tile_rows;
  // It has been measured only where factors are broadcast, which is on x86.
  if (factor_lanes > 1 || tiles < least_tall_tiles) {
    multiply<Product>(matmul, task, scratch);
    return;
  }
  const size_t stride = panel_bytes<Product>(matmul.depth);
  const size_t blocks = matmul.segment_ends[matmul.segments - 1] - matmul.first_block;
  const size_t rest = task.rows % tile_rows;
  for (size_t turn = 2 * task.first_bundle; turn < 2 * (task.first_bundle + task.bundles); ++turn) {
    const size_t pair = pair_on_turn(matmul, turn, 4);
    const std::byte* first = matmul.weights + pair * stride;
    const std::byte* const panels[2] = {first, first + 2 * matmul.bundles * stride};
    const size_t to_next = (pair_on_turn(matmul, turn + 1, 4) - pair) * stride;
    Lookahead ahead = lookahead<Product>(matmul, static_cast<ptrdiff_t>(to_next));
    ahead.step = static_cast<ptrdiff_t>(pieces(Product::block_bytes, tiles));
    const bool is_whole = matmul.gated || (pair + 2 * matmul.bundles) * lanes < matmul.columns;
    const auto multiply_rows = is_whole ? multiply_tile<TallProduct<Product, 2>, tile_rows, 2>
                                        : multiply_tile<TallProduct<Product, 1>, tile_rows, 2>;
    for (size_t tile = 0; tile < tiles; ++tile) {
      multiply_rows(matmul, task.first_row + tile * tile_rows, pair, panels, ahead);
      ahead.offset += ahead.step * static_cast<ptrdiff_t>(blocks);
    }
    if (rest != 0) {
      multiply_pair<Product, ~size_t{0}>(matmul, {task.first_row + task.rows - rest, rest}, pair,
                                         panels, 0);
    }
  }
}

template <typename Product>
constexpr MatmulKernel float_kernel = kernel_for<Product, multiply_tall<Product>>;

}  // namespace idaten::kernels::IDATEN_ISA
