// The lowering of the operators that are bound by memory.
#pragma once

#include "lowering/compilation.h"

namespace idaten::lowering {

Emitter lower(const ir::Unary& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::Binary& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::Select& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::Cast& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::Concat& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::Pad& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::Gather& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::Reduce& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::ArgReduce& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::Softmax& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::Norm& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::ResidualNorm& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::GroupNorm& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::Rope& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::Pool& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::Unpool& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::Resize& op, const ir::Node& node, Compilation& compilation);

Emitter lower(const ir::Quantise& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::Dequantise& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::QuantiseToRange& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::LookUp& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::Coded<ir::Binary>& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::Coded<ir::Pool>& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::Coded<ir::Reduce>& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::Coded<ir::Resize>& op, const ir::Node& node, Compilation& compilation);

// Adds the steps that copy a tensor into another layout.
void emit_copy(Emission& steps, const ir::TensorType& type, const Tensor& from, const Tensor& to);

}  // namespace idaten::lowering
