// Layers whose weights are constant codes, which stay packed.
#pragma once

#include "frontends/aten/node.h"

namespace idaten::frontends::aten {

// These take aten.linear and aten.embedding. They give an absent value for a node that the usual
// mapping suits.
Value coded_linear(const Node& node);
Value packed_embedding(const Node& node);

}  // namespace idaten::frontends::aten
