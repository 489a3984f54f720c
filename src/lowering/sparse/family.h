// The lowering of layers whose weights are mostly zeros.
#pragma once

#include "lowering/compilation.h"

namespace idaten::lowering {

// Each gives an empty emitter, and reserves nothing, if the dense kernels would be as fast.
Emitter lower_if_sparse(const ir::Linear& op, const ir::Node& node, Compilation& compilation);
Emitter lower_if_sparse(const ir::Convolution& op, const ir::Node& node, Compilation& compilation);

// From a sample of a convolution's stored weights. If this is false, it gets no sparse kernel.
bool may_be_sparse(const ir::Node& convolution, const ir::Graph& graph);

}  // namespace idaten::lowering
