// Rows times a packed matrix, as steps.
#pragma once

#include <vector>

#include "lowering/products/packed_matrix.h"

namespace idaten::lowering {

// A result may take the place of its residual, which may be what the lines are made from. Two
// buffers of the caller's may be one, too.
bool overwrites(std::span<const Runs> results, const Lines& x);

class PackedLinear {
 public:
  // The bias, from reserve_bias, is optional.
  PackedLinear(const ir::Linear& op, const PackedMatrix& weights, const Packed* bias);
  PackedLinear(const ir::PartialLinear& op, const PackedMatrix& weights);

  // The steps refer to this object. The residual may be absent. There is a result for each part.
  void emit(StepList& steps, size_t rows, const Lines& x, const Runs& residual,
            std::vector<Runs> results) const;

  const PackedMatrix& weights() const { return weights_; }
  // All but the activations, the residual and the output.
  kernels::Matmul unbound(size_t part = 0) const;

 private:
  Epilogue epilogue_;
  PackedMatrix weights_;
  const Packed* bias_ = nullptr;
  size_t depth_;  // Of the rows, which meet the weights from `first_block_` on.
  size_t first_block_ = 0;
  std::vector<std::vector<uint32_t>> parts_;  // The blocks at which each one's segments end.
};

}  // namespace idaten::lowering
