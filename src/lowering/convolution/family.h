// The lowering of convolutions.
#pragma once

#include "lowering/compilation.h"

namespace idaten::lowering {

// The algorithm follows from the weights' shape and the declared size of the image, never from the
// batch, so that an image's result does not depend on the others.
Emitter lower(const ir::Convolution& op, const ir::Node& node, Compilation& compilation);
// A fully connected layer in native f16. Empty unless that is asked for, and possible.
Emitter try_halves(const ir::Linear& op, const ir::Node& node, Compilation& compilation);

// Whether the convolution beside a node does its work, so that it has no steps of its own.
bool is_left_to_convolution(const ir::Node& node, const Compilation& compilation);

}  // namespace idaten::lowering
