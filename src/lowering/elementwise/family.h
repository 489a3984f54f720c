// The lowering of the operators that are bound by memory.
#pragma once

#include "lowering/compilation.h"

namespace idaten::lowering {

Emitter lower(const ir::Norm& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::Rope& op, const ir::Node& node, Compilation& compilation);

// Adds the steps that copy a tensor into another layout.
void emit_copy(Emission& steps, const ir::TensorType& type, const Tensor& from, const Tensor& to);

}  // namespace idaten::lowering
