// Operators as reports name them: with what has been fused into them.
#pragma once

#include <map>
#include <string>

#include "ir/graph.h"

namespace idaten::runtime {

// "linear+activation+residual"
std::string operator_name(const ir::Node& node);

// Those of subgraphs count too.
std::map<std::string, size_t> count_operators(const ir::Graph& graph);

}  // namespace idaten::runtime
