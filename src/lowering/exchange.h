// The lowering of the operators that carry values between shards.
#pragma once

#include "lowering/compilation.h"

namespace idaten::lowering {

// Whatever copy this takes is made by the value's own shard, before the shards meet.
Tensor published(Emission& steps, ir::ValueId id);

Emitter lower(const ir::Scatter& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::GatherSum& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::GatherColumns& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::GatherExperts& op, const ir::Node& node, Compilation& compilation);

}  // namespace idaten::lowering
