// A constant matrix of floats as the blocks that the sparse kernels read.
#pragma once

#include <optional>
#include <vector>

#include "kernels/sparse/kernels.h"
#include "lowering/compilation.h"

namespace idaten::lowering::sparse {

struct Matrix {
  size_t columns;
  size_t depth;
  const Packed* packed;
  std::vector<size_t> block_starts;  // In bytes, and then the end of the last.

  size_t blocks() const { return block_starts.size() - 1; }
};

// Of a weight that is not empty, [columns, depth, 1...], if at least this share of it is zeros. A
// dense weight is told by a small sample. A sparse one is read at once, because its zeros decide
// its size.
std::optional<Matrix> reserve_matrix(Compilation& compilation, ir::ValueId id, double least_zeros);

// Whether it is f32 or f16, and half of a thousand or so weights from its middle are zeros.
bool looks_sparse(const quant::StoredTensor& stored);

}  // namespace idaten::lowering::sparse
