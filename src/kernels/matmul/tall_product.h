// Float matmul for many rows. The first tile to read a pair of panels would wait for memory, so
// the tiles before it each fetch a share of that pair into the L2 cache. Their own panels are then
// near enough for the hardware to prefetch. They also leave out the padding of odd sizes.
#pragma once

#include "kernels/matmul/matmul.h"

namespace idaten::kernels::IDATEN_ISA {

// Shorter tasks are multiply_pair's.
inline constexpr size_t least_tall_tiles = 8;

// For a whole depth in one segment, and a pair whose first `Live` panels hold columns.
template <typename Product, size_t Live>
[[gnu::noinline, gnu::flatten]] void multiply_tall_tile(const Matmul& matmul, size_t first_row,
                                                        size_t pair,
                                                        const std::byte* const* sources,
                                                        Lookahead ahead) {
  constexpr size_t rows = Product::tile_rows;
  constexpr size_t share_lines = pieces(Product::block_bytes / least_tall_tiles, cache_line);
  const std::byte* panels[Live];
  IDATEN_UNROLL
  for (size_t panel = 0; panel < Live; ++panel) {
    panels[panel] = sources[panel];
  }
  const auto* activations = tile_at<typename Product::Activations>(matmul, first_row);
  const size_t depth = matmul.depth;

  F32 sums[rows][Live];
  for_each_pair<rows, Live>([&](size_t row, size_t panel) { sums[row][panel] = F32{}; });
  const auto add_block = [&](size_t block, size_t steps) {
    // Not for_each_pair: g++ drops the calls of a function that only prefetches.
    IDATEN_UNROLL
    for (size_t line = 0; line < Live * share_lines; ++line) {
      __builtin_prefetch(panels[line % Live] + ahead.offset + line / Live * cache_line, 0, 2);
    }
    ahead.offset += ahead.step;
    Product::template accumulate<false>(activations + block * rows, panels, block, 0, sums, steps);
  };
  for (size_t block = 0; block < depth / block_depth; ++block) {
    add_block(block, block_depth);
  }
  if (depth % block_depth != 0) [[unlikely]] {
    add_block(depth / block_depth, depth % block_depth);
    // All that the padding's terms would have done is to turn -0 into 0.
    for_each_pair<rows, Live>([&](size_t row, size_t panel) { sums[row][panel] += 0.0F; });
  }
  F32 both[rows][2];
  for_each_pair<rows, 2>([&](size_t row, size_t panel) {
    both[row][panel] = panel < Live ? sums[row][panel % Live] : F32{};
  });
  finish_tile<Product>(matmul, first_row, pair, both);
}

template <typename Product>
void multiply_tall(const Matmul& matmul, const MatmulTask& task, std::byte* scratch) {
  constexpr size_t tile_rows = Product::tile_rows;
  const size_t tiles = task.rows / tile_rows;
  const size_t blocks = pieces(matmul.depth, block_depth);
  // It has been measured only where factors are broadcast, which is on x86.
  if (factor_lanes > 1 || tiles < least_tall_tiles || matmul.first_block != 0 ||
      matmul.segment_ends[0] != blocks) {
    multiply<Product>(matmul, task, scratch);
    return;
  }
  const size_t stride = panel_bytes<Product>(matmul.depth);
  const size_t rest = task.rows % tile_rows;
  for (size_t turn = 2 * task.first_bundle; turn < 2 * (task.first_bundle + task.bundles); ++turn) {
    const size_t pair = pair_on_turn(matmul, turn, 4);
    const std::byte* first = matmul.weights + pair * stride;
    const std::byte* const panels[2] = {first, first + 2 * matmul.bundles * stride};
    const size_t to_next = (pair_on_turn(matmul, turn + 1, 4) - pair) * stride;
    Lookahead ahead = {static_cast<ptrdiff_t>(to_next),
                       static_cast<ptrdiff_t>(pieces(Product::block_bytes, tiles))};
    const bool is_whole = matmul.gated || (pair + 2 * matmul.bundles) * lanes < matmul.columns;
    const auto multiply_rows =
        is_whole ? multiply_tall_tile<Product, 2> : multiply_tall_tile<Product, 1>;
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

}  // namespace idaten::kernels::IDATEN_ISA
