// What the passes share: building a new graph while walking an old one.
#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"

namespace idaten::passes {

// For each value, how many inputs of nodes and outputs of the graph it is.
std::vector<size_t> count_uses(const ir::Graph& graph);

class Rewriter {
 public:
  explicit Rewriter(const ir::Graph& source);

  const ir::Graph& source() const { return source_; }
  ir::Graph& target() { return target_; }

  // The target's value for one of the source. A constant is copied when first asked for.
  ir::ValueId operator[](ir::ValueId old);
  std::vector<ir::ValueId> inputs_of(const ir::Node& old);
  void replace(ir::ValueId old, ir::ValueId replacement) { mapping_[old] = replacement; }
  // Adds a node that stands for an old one and has its name.
  const ir::Node& emit(const ir::Node& old, const ir::Operator& op,
                       std::vector<ir::ValueId> inputs);
  const ir::Node& copy(const ir::Node& old) { return emit(old, old.op, inputs_of(old)); }

  ir::Graph finish();

 private:
  const ir::Graph& source_;
  ir::Graph target_;
  std::vector<ir::ValueId> mapping_;
};

bool is_plain(const Epilogue& epilogue);

// Whether two Linear nodes can become one with their weights stacked, epilogues aside.
bool can_stack(const ir::Graph& graph, const ir::Node& first, const ir::Node& second);
// The inputs of that one, given those of the parts. Adds its weight and bias to the graph.
std::vector<ir::ValueId> stack_inputs(ir::Graph& graph,
                                      std::span<const std::vector<ir::ValueId>> parts);

}  // namespace idaten::passes
