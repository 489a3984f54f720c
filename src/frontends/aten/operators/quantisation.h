// What layers do when their weights are constant codes.
#pragma once

#include "frontends/aten/node.h"

namespace idaten::frontends::aten {

// These take aten.linear and aten.embedding. They give an absent value for a node that the usual
// mapping suits.
Value coded_linear(const Node& node);
Value packed_embedding(const Node& node);

// The optional bias of a layer whose arguments start with x, a weight [outputs, ...] and it. PT2E
// leaves it in f32. Between static codes it is rounded to the steps of the integer sums, as in
// ExecuTorch's own backend, which lets it join them.
Value layer_bias(const Node& node);

}  // namespace idaten::frontends::aten
