// The lowering of the operators that are bound by memory.
#pragma once

#include "lowering/compilation.h"

namespace idaten::lowering {

// Adds the steps that copy a tensor into another layout.
void emit_copy(Emission& steps, const ir::TensorType& type, const Tensor& from, const Tensor& to);

}  // namespace idaten::lowering
