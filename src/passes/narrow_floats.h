// What the passes do about f16 and bf16 tensors.
#pragma once

#include "ir/graph.h"

namespace idaten::passes {

inline bool is_narrow_float(DType dtype) {
  return dtype == DType::F16 || dtype == DType::BF16;
}

// The 16-bit type with the fewest digits that any node reads, or f32 if there is none.
DType coarsest_float(const ir::Graph& graph);

// Makes 16-bit matmuls, and whatever follows from their results, f32 nodes that round only where
// 16 bits are needed again: at an output, a convolution or a subgraph. The other passes then fuse
// them as usual. Their constants, and a 16-bit convolution's, are cast to f32, which `simplify`
// folds into stored tensors that still have 16 bits.
ir::Graph widen_products(const ir::Graph& graph);

}  // namespace idaten::passes
