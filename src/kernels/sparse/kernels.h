// Products with f32 weights that are mostly zeros, of which only the others are kept.
// Kernel objects include this header, so it defines no functions.
//
// A weight has no neighbours to share a vector with, so the lanes hold rows instead: a tile of rows
// is transposed, and each weight multiplies one line of it. Every output adds its terms in the
// order of the depth, so a result does not depend on the rows beside it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/functions.h"

namespace idaten::kernels {

inline constexpr size_t sparse_tile_vectors = 4;
// A chunk of the depth, whose lines of a tile stay in the L1 cache while a block of columns passes.
inline constexpr size_t sparse_chunk_depth = 128;
inline constexpr size_t sparse_block_columns = 128;

// A block's weights are a run of groups for each chunk. The groups of a run cover the block's
// columns, rounded up to `lanes`, in any order. Each is this header, and then for each of its steps
// `group_columns` floats and as many 16-bit offsets, in bytes, of the lines that they multiply. A
// column that has no more weights takes zero times line `sparse_chunk_depth`, which is zeros.
struct SparseGroup {
  uint8_t columns[4];  // In the block. The first `group_columns` count.
  uint32_t steps;
};

// out = epilogue(tile block + bias)
struct SparseProduct {
  const std::byte* tile;
  size_t rows;
  size_t depth;
  const std::byte* block;
  size_t columns;
  const float* bias;  // Optional.
  Epilogue epilogue;
  const float* residual;  // Optional.
  size_t residual_stride;
  float* out;
  size_t out_stride;
};

// Tiles and scratch are aligned to a cache line.
struct SparseKernels {
  size_t lanes;
  size_t group_columns;
  size_t line_bytes;
  size_t chunk_bytes;  // Of a tile.
  size_t scratch_bytes;
  // Makes a tile of up to `sparse_tile_vectors * lanes` rows.
  void (*transpose)(const float* in, size_t stride, size_t rows, size_t depth, std::byte* tile);
  // An infinity or a NaN that meets a weight of zero gives NaN, as it does in a dense product.
  void (*multiply)(const SparseProduct& product, std::byte* scratch);
};

}  // namespace idaten::kernels
