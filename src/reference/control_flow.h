// What If and Loop mean, whoever runs their subgraphs.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace idaten::reference {

// The results are valid until the same subgraph runs again.
using RunSubgraph = std::function<std::vector<ir::TensorView>(
    const ir::Graph& subgraph, std::span<const ir::TensorView> inputs)>;

// None for any other operator.
std::vector<const ir::Graph*> subgraphs_of(const ir::Operator& op);

std::vector<ir::Literal> run_control_flow(const ir::Operator& op,
                                          std::span<const ir::TensorView* const> inputs,
                                          const RunSubgraph& run);

}  // namespace idaten::reference
