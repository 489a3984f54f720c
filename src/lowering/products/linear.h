// Rows times a packed matrix, as steps.
#pragma once

#include <vector>

#include "lowering/products/packed_matrix.h"

namespace idaten::lowering {

class PackedLinear {
 public:
  // The bias has a value for each column, or is empty.
  PackedLinear(const ir::Linear& op, const PackedMatrix& weights, const std::vector<float>& bias);

  // The steps refer to this object. The residual may be absent.
  void emit(StepList& steps, size_t rows, const Runs& x, const Runs& residual,
            const Runs& out) const;

  const PackedMatrix& weights() const { return weights_; }
  // All but the activations, the residual and the output.
  kernels::Matmul unbound() const;

 private:
  Tensor emit_packing(StepList& steps, size_t rows, const Runs& x) const;

  Epilogue epilogue_;
  PackedMatrix weights_;
  std::vector<uint32_t> segment_ends_;
  std::vector<float> bias_;
};

}  // namespace idaten::lowering
