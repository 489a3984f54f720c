// The lowering of the operators that carry values between shards.
#pragma once

#include "lowering/compilation.h"

namespace idaten::lowering {

Emitter lower(const ir::Scatter& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::GatherSum& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::GatherColumns& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::GatherExperts& op, const ir::Node& node, Compilation& compilation);

}  // namespace idaten::lowering
