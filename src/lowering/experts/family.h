// The lowering of a mixture of experts.
#pragma once

#include "lowering/compilation.h"

namespace idaten::lowering {

#ifndef IDATEN_COMPACT
Emitter lower(const ir::ChooseExperts& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::ExpertLinear& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::MixExperts& op, const ir::Node& node, Compilation& compilation);
#endif

}  // namespace idaten::lowering
