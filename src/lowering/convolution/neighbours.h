// The nodes beside a convolution that it does the work of. They are next to it in the graph's
// order, as passes::gather_layers leaves them, so no segment ends between them.
#pragma once

#include "lowering/compilation.h"

namespace idaten::lowering::convolution {

// Null past either end of the graph.
const ir::Node* neighbour(const ir::Node& node, ptrdiff_t distance, const ir::Graph& graph);
// Whether a value is read just once, by that node. Of the nodes between, it asks only the last.
bool is_read_only_by(ir::ValueId value, const ir::Node& reader, const Compilation& compilation);

// The node's operator, if it is a convolution that has kernels.
const ir::Convolution* fast_convolution(const ir::Node* node, const ir::Graph& graph);
// Whether each output pixel reads just the input pixel in its place.
bool is_pointwise(const ir::Convolution& op);
// Whether its result is f32, and every input that it has.
bool is_all_f32(const ir::Node& layer, const ir::Graph& graph);

// Each takes such a convolution, and may give null.
// The PRelu after it, which has a slope for each channel.
const ir::Node* absorbed_prelu(const ir::Node& layer, const Compilation& compilation);
// The Pad before it, which widens its residual with channels of zeros.
const ir::Node* absorbed_padding(const ir::Node& layer, const Compilation& compilation);

}  // namespace idaten::lowering::convolution
