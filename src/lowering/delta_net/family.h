// The lowering of a gated delta-net layer's recurrent operators.
#pragma once

#include "lowering/compilation.h"

namespace idaten::lowering {

#ifndef IDATEN_COMPACT
Emitter lower(const ir::CausalConvolution& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::DeltaRule& op, const ir::Node& node, Compilation& compilation);
#endif

}  // namespace idaten::lowering
