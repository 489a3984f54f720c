// What can be worked out from the inputs' shapes before any step runs: every value's type, and the
// elements of small values such as a model's own shape arithmetic.
#pragma once

#include <span>
#include <vector>

#include "runtime/program.h"

namespace idaten::runtime {

using lowering::Fact;

// Those of the constants and the inputs. Throws if the shapes do not fit the graph.
std::vector<Fact> initial_facts(const Program& program, const std::vector<Shape>& input_shapes);

// Fills in the results of the nodes from `begin` on. Returns the first node that it cannot do: an
// If or a Loop, or one that has missing_values().
size_t infer_facts(const ir::Graph& graph, size_t begin, std::span<Fact> facts);

// The inputs whose elements decide the shape of a result and are not known.
std::vector<ir::ValueId> missing_values(const ir::Node& node, std::span<const Fact> facts);

}  // namespace idaten::runtime
