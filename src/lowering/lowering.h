// From nodes to steps.
#pragma once

#include "lowering/compilation.h"

namespace idaten::lowering {

// An operator with a lower() overload in one of the families is hot. Any other runs in the
// reference evaluator. If and Loop are the runtime's.
Emitter lower(const ir::Node& node, Compilation& compilation);

}  // namespace idaten::lowering
