// A band's activations, gathered from their slots into the tiles that a matmul kernel reads.
#pragma once

#include <span>

#include "lowering/products/packed_matrix.h"

namespace idaten::lowering::experts {

// Whether a tile is just the blocks of its rows, each as it is packed alone. It is not where an
// instruction multiplies several rows at once.
bool keeps_rows_apart(const kernels::MatmulKernel& kernel);

struct TileGatherer {
  const PackedMatrix* weights;
  Lines x;
  size_t slots_per_line;
  Tensor packed_lines;  // Optional.

  // Adds a step that packs each line once for all of its slots, which needs keeps_rows_apart().
  void pack_ahead(StepList& steps, size_t lines);

  size_t scratch_bytes() const;
  void gather(std::span<const uint32_t> slots, std::byte* tiles, std::byte* scratch) const;
};

}  // namespace idaten::lowering::experts
