// Matmul with bf16 weights on AMX. The tiles round their sums in a way of their own, so they take
// every number of rows. A block of a panel is a tile as it lies, and so is a term of activations.
#include "kernels/matmul/amx/registers.h"
#include "kernels/matmul/bf16_product.h"
#include "kernels/table.h"

namespace idaten::kernels::IDATEN_ISA {
namespace tiles {
namespace {

template <size_t Terms>
struct Bf16Tiles : Bf16Layout<2, Terms> {
  static constexpr size_t terms = Terms;
  static constexpr size_t tile_rows = 2 * most_bank_rows;
};

// The share of the matmul that one bank sums.
struct Share {
  size_t pair;
  size_t first_row;
  size_t rows;
};

template <int Bank, int Holder, typename Activations>
IDATEN_INLINE void add_term(const Activations* rows, size_t term) {
  load_tile<activations_tile<Holder>>(rows->terms[term], sizeof(Activations));
  add_bf16_products<sums_tile<Bank, 0>, activations_tile<Holder>, weights_tile<0>>();
  add_bf16_products<sums_tile<Bank, 1>, activations_tile<Holder>, weights_tile<1>>();
}

// Calls add(term) for each term, with a block of the pair in the weights' tiles.
template <typename Product, typename Add>
IDATEN_INLINE void for_each_term(const PanelPair& pair, size_t block, const Add& add) {
  const size_t offset = Product::block_offset(block);
  load_weights(pair.panels[0] + offset, pair.panels[1] + offset);
  IDATEN_UNROLL
  for (size_t term = 0; term < Product::terms; ++term) {
    prefetch_share<Product::block_bytes, Product::terms>(
        pair.panels[0] + offset + prefetch_distance, term);
    prefetch_share<Product::block_bytes, Product::terms>(
        pair.panels[1] + offset + prefetch_distance, term);
    add(term);
  }
}

template <typename AddBlock>
IDATEN_INLINE void sum_segments(const Matmul& matmul, const Share (&shares)[2],
                                const AddBlock& add_block) {
  SegmentTree<most_bank_rows, 2> trees[2];
  F32 sums[2][most_bank_rows][2] = {};
  const auto add_to_trees = [&](size_t segment) {
    for (size_t bank = 0; bank < 2; ++bank) {
      trees[bank].add(segment, segment + 1 == matmul.segments, sums[bank]);
    }
  };
  size_t block = matmul.first_block;
  for (size_t segment = 0; segment < matmul.segments; ++segment) {
    const size_t end = matmul.segment_ends[segment];
    zero_sums<0>();
    zero_sums<1>();
    // The vector units add up the last segment while the tiles start on this one.
    if (block < end) {
      add_block(block++);
    }
    if (segment != 0) {
      add_to_trees(segment - 1);
    }
    for (; block < end; ++block) {
      add_block(block);
    }
    store_sums<0>(sums[0]);
    store_sums<1>(sums[1]);
  }
  add_to_trees(matmul.segments - 1);
  for (size_t bank = 0; bank < 2; ++bank) {
    store_rows(matmul, shares[bank].pair, shares[bank].first_row, shares[bank].rows, sums[bank]);
  }
}

// Many rows: the banks have different rows, and share the loads of one pair.
template <typename Product>
void multiply_tall(const Matmul& matmul, size_t first_row, size_t rows, size_t pair) {
  const auto* tile = tile_at<typename Product::Activations>(matmul, first_row);
  const PanelPair panels = panels_of<Product>(matmul, pair);
  const Share shares[2] = {{pair, first_row, most_bank_rows},
                           {pair, first_row + most_bank_rows, rows - most_bank_rows}};
  sum_segments(matmul, shares, [&](size_t block) {
    for_each_term<Product>(panels, block, [&](size_t term) {
      add_term<0, 0>(tile + block * rows, term);
      add_term<1, 1>(tile + block * rows + most_bank_rows, term);
    });
  });
}

// Few rows: each bank has a pair of the bundle, which gives DRAM its four streams.
template <typename Product>
void multiply_wide(const Matmul& matmul, size_t first_row, size_t rows, size_t bundle) {
  const auto* tile = tile_at<typename Product::Activations>(matmul, first_row);
  const Share shares[2] = {{bundle, first_row, rows}, {bundle + matmul.bundles, first_row, rows}};
  const PanelPair panels[2] = {panels_of<Product>(matmul, shares[0].pair),
                               panels_of<Product>(matmul, shares[1].pair)};
  // Tiles are not renamed, so the terms alternate between the two that hold activations.
  sum_segments(matmul, shares, [&](size_t block) {
    const auto* own = tile + block * rows;
    for_each_term<Product>(panels[0], block, [&](size_t term) {
      term % 2 == 0 ? add_term<0, 0>(own, term) : add_term<0, 1>(own, term);
    });
    for_each_term<Product>(panels[1], block, [&](size_t term) {
      term % 2 == 0 ? add_term<1, 1>(own, term) : add_term<1, 0>(own, term);
    });
  });
}

// Covers a task with tiles of one height.
template <typename Product>
void multiply_alike(const Matmul& matmul, const MatmulTask& task, size_t height) {
  if (task.rows == 0) {
    return;
  }
  const bool tall = height > most_bank_rows;
  configure(smaller(height, most_bank_rows), tall ? height - most_bank_rows : height, vector_bytes);
  for (size_t bundle = task.first_bundle; bundle < task.first_bundle + task.bundles; ++bundle) {
    if (!tall) {
      multiply_wide<Product>(matmul, task.first_row, height, bundle);
      continue;
    }
    for (size_t pair = bundle; pair < 2 * matmul.bundles; pair += matmul.bundles) {
      for (size_t row = task.first_row; row < task.first_row + task.rows; row += height) {
        multiply_tall<Product>(matmul, row, height, pair);
      }
    }
  }
}

template <typename Product>
void multiply_bf16(const Matmul& matmul, const MatmulTask& task, std::byte* /*scratch*/) {
  const size_t rest = task.rows % Product::tile_rows;
  const size_t whole = task.rows - rest;
  multiply_alike<Product>(matmul, {task.first_row, whole, task.first_bundle, task.bundles},
                          Product::tile_rows);
  multiply_alike<Product>(matmul, {task.first_row + whole, rest, task.first_bundle, task.bundles},
                          rest);
}

template <size_t Terms>
constexpr MatmulKernel bf16_kernel = kernel_for<Bf16Tiles<Terms>, multiply_bf16<Bf16Tiles<Terms>>>;

}  // namespace
}  // namespace tiles

constinit const MatmulKernel bf16_matmul_kernel =
    with_rounding(tiles::bf16_kernel<3>, tiles::bf16_kernel<1>);

}  // namespace idaten::kernels::IDATEN_ISA
