// Steps that run a patch kernel over tensors of one shape and any strides.
#pragma once

#include <span>

#include "kernels/elementwise/kernels.h"
#include "lowering/emission.h"

namespace idaten::lowering {

struct PatchOperand {
  Tensor tensor;
  DType dtype = DType::F32;
};

// The operands are the result, then the inputs. It walks them in the result's order.
void emit_patches(StepList& steps, StepLabel label, kernels::PatchKernel kernel, const Shape& shape,
                  std::span<const PatchOperand> operands, const UnaryFunction& function = {});

// Sets every element of `to` to the one that `value` starts with, or to zero if that is null.
void emit_fill(Emission& steps, const ir::TensorType& type, const Tensor& value, const Tensor& to);

}  // namespace idaten::lowering
