// The lowering of convolutions and matrix products on 8-bit codes.
#pragma once

#include "lowering/compilation.h"

namespace idaten::lowering {

// The sums are exact, so the choice of an algorithm never shows in a result.
Emitter lower(const ir::IntegerConvolution& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::IntegerLinear& op, const ir::Node& node, Compilation& compilation);

}  // namespace idaten::lowering
