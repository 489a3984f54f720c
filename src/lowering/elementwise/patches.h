// Steps that run a patch kernel over tensors of one shape and any strides.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "lowering/elementwise/converter.h"
#include "lowering/emission.h"

namespace idaten::lowering {

struct PatchOperand {
  Tensor tensor;
  DType dtype = DType::F32;
  std::optional<Converter> converter;  // If the kernel takes it as f32 in scratch.
};

// A kernel, or one with more arguments bound to it.
using PatchFunction = std::function<void(const kernels::Patch& patch)>;

// The operands are the result, then the inputs. It walks them in the result's order.
void emit_patches(StepList& steps, StepLabel label, PatchFunction kernel, const Shape& shape,
                  std::span<const PatchOperand> operands, const UnaryFunction& function = {});

// Sets every element of `to` to the one that `value` starts with, or to zero if that is null.
void emit_fill(Emission& steps, const ir::TensorType& type, const Tensor& value, const Tensor& to);

}  // namespace idaten::lowering
