// The operator "dynamic_linear", which becomes several nodes.
#pragma once

#include <span>

#include "api/attributes.h"

namespace idaten::api {

ir::ValueId add_dynamic_linear(ir::Graph& graph, std::span<const ir::ValueId> inputs,
                               Attributes& attributes);

}  // namespace idaten::api
