// The lowering of the operator that carries values between ranks.
#pragma once

#include "lowering/compilation.h"

namespace idaten::lowering {

Emitter lower(const ir::AllGather& op, const ir::Node& node, Compilation& compilation);

}  // namespace idaten::lowering
