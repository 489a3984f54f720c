// The lowering of the operators that are made of matrix products.
#pragma once

#include "lowering/compilation.h"

namespace idaten::lowering {

Emitter lower(const ir::Linear& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::PartialLinear& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::Embedding& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::MatMul& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::DotProductAttention& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::TextAttention& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::Recurrent& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::StoreKv& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::Attention& op, const ir::Node& node, Compilation& compilation);

}  // namespace idaten::lowering
