// One tile of a matmul at full depth: the order of its sums, and its epilogue. Every tile shape
// does the same arithmetic for an output, so a result does not depend on the rows beside it.
#pragma once

#include "kernels/kernel_set.h"
#include "kernels/matmul/squares.h"
#include "kernels/simd/math.h"

namespace idaten::kernels::IDATEN_ISA {

// The sums of one row for the two panels of a pair.
struct PairSums {
  F32 halves[2];
};

IDATEN_INLINE void store_vector(const Matmul& matmul, size_t row, size_t column, F32 values) {
  if (column >= matmul.columns) {
    return;
  }
  const size_t count = smaller(lanes, matmul.columns - column);
  if (matmul.residual != nullptr) {
    values += load_floats(matmul.residual + row * matmul.residual_stride + column, count);
  }
  store_floats(matmul.out + row * matmul.out_stride + column,
               clamp(values, matmul.epilogue.low, matmul.epilogue.high), count);
}

// Not inlined: it runs once for a whole depth of products, and every tile shape shares it.
[[gnu::noinline]] inline void store_pair(const Matmul& matmul, size_t pair, size_t first_row,
                                         size_t rows, const PairSums* sums) {
  const size_t columns[2] = {pair * lanes, (pair + 2 * matmul.bundles) * lanes};
  for (size_t row = 0; row < rows; ++row) {
    F32 first = sums[row].halves[0];
    F32 second = sums[row].halves[1];
    if (matmul.bias != nullptr) {
      first += load<F32>(matmul.bias + columns[0]);
      second += load<F32>(matmul.bias + columns[1]);
    }
    first = activate(matmul.epilogue.activation, first);
    if (matmul.gated) {
      store_vector(matmul, first_row + row, columns[0], first * second);
    } else {
      store_vector(matmul, first_row + row, columns[0], first);
      store_vector(matmul, first_row + row, columns[1],
                   activate(matmul.epilogue.activation, second));
    }
  }
}

// Adds up segments as binary trees of eight, and the trees from left to right. Like the bits of a
// counter, levels 0 to 2 hold subtrees of 1, 2 and 4 segments; level 3 holds all finished trees.
template <size_t Rows, size_t Panels>
class SegmentTree {
 public:
  // After the last segment, `sums` holds the total.
  IDATEN_INLINE void add(size_t segment, bool last, F32 (&sums)[Rows][Panels]) {
    const size_t occupied = (segment & 7) | (segment >= 8 ? 8 : 0);
    const size_t destination = last ? 3 : __builtin_ctzll(~segment | 8);
    for (size_t levels = occupied & ((2 << destination) - 1); levels != 0; levels &= levels - 1) {
      const auto& earlier = levels_[__builtin_ctzll(levels)];
      for_each_pair<Rows, Panels>(
          [&](size_t row, size_t panel) { sums[row][panel] += earlier[row][panel]; });
    }
    if (!last) {
      for_each_pair<Rows, Panels>(
          [&](size_t row, size_t panel) { levels_[destination][row][panel] = sums[row][panel]; });
    }
  }

 private:
  F32 levels_[4][Rows][Panels];
};

template <typename Activations>
IDATEN_INLINE const Activations* tile_at(const Matmul& matmul, size_t first_row) {
  return reinterpret_cast<const Activations*>(matmul.activations) +
         first_row * pieces(matmul.depth, block_depth);
}

// Panels 0 and 1 are pair `pair`; panels 2 and 3, if there, are the other pair of its bundle.
template <typename Product, size_t Rows, size_t Panels>
IDATEN_INLINE void finish_tile(const Matmul& matmul, size_t first_row, size_t pair,
                               F32 (&sums)[Rows][Panels]) {
  if constexpr (requires { requires Product::sums_are_squares; }) {
    squares_to_rows(sums);
  }
  PairSums results[Panels / 2][Rows];
  for_each_pair<Rows, Panels>([&](size_t row, size_t panel) {
    results[panel / 2][row].halves[panel % 2] = sums[row][panel];
  });
  for (size_t index = 0; index < Panels / 2; ++index) {
    store_pair(matmul, pair + index * matmul.bundles, first_row, Rows, results[index]);
  }
}

// Bundle b is turns 2b and 2b + 1. Consecutive pairs make two unbroken streams, but not if only a
// part of the depth is read: the caller then takes a bundle's parts in turn, as four streams.
IDATEN_INLINE size_t pair_on_turn(const Matmul& matmul, size_t turn, size_t streams) {
  const size_t blocks = matmul.segment_ends[matmul.segments - 1] - matmul.first_block;
  return streams == 2 && blocks == pieces(matmul.depth, block_depth)
             ? turn
             : turn / 2 + turn % 2 * matmul.bundles;
}

// Where a tile prefetches, from the start of each panel, and how far that moves with each block.
struct Lookahead {
  ptrdiff_t offset;
  ptrdiff_t step;
};

template <typename Product, size_t Rows, size_t Panels>
[[gnu::noinline, gnu::flatten]] void multiply_tile(const Matmul& matmul, size_t first_row,
                                                   size_t pair, const std::byte* const* sources,
                                                   Lookahead ahead) {
  const std::byte* panels[Panels];
  IDATEN_UNROLL
  for (size_t panel = 0; panel < Panels; ++panel) {
    panels[panel] = sources[panel];
  }
  const auto* activations = tile_at<typename Product::Activations>(matmul, first_row);

  SegmentTree<Rows, Panels> tree;
  F32 sums[Rows][Panels];
  size_t block = matmul.first_block;
  size_t segment = 0;
  do {
    for_each_pair<Rows, Panels>([&](size_t row, size_t panel) { sums[row][panel] = F32{}; });
    for (const size_t end = matmul.segment_ends[segment]; block < end; ++block) {
      Product::template accumulate<true>(activations + block * Rows, panels, block, ahead.offset,
                                         sums);
      ahead.offset += ahead.step;
    }
    tree.add(segment, segment + 1 == matmul.segments, sums);
  } while (++segment < matmul.segments);
  finish_tile<Product>(matmul, first_row, pair, sums);
}

}  // namespace idaten::kernels::IDATEN_ISA
