// What the passes share: building a new graph while walking an old one.
#pragma once

#include <span>
#include <tuple>
#include <vector>

#include "ir/graph.h"
#include "passes/dataflow.h"

namespace idaten::passes {

class Rewriter {
 public:
  explicit Rewriter(const ir::Graph& source);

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

// Linear, Convolution and their integer forms number their first inputs alike, so the passes treat
// them as one kind of layer.
using Layer = ir::Linear;
static_assert(int{Layer::Weight} == int{ir::Convolution::Weight} &&
              int{Layer::Bias} == int{ir::Convolution::Bias} &&
              int{Layer::Residual} == int{ir::Convolution::Residual} &&
              int{Layer::Residual} == int{ir::IntegerLayer::Residual});

bool is_layer(const ir::Node& node);
// Of a layer.
Epilogue& epilogue_of(ir::Node& layer);
const Epilogue& epilogue_of(const ir::Node& layer);
bool is_gated(const ir::Node& node);
bool clamps(const Epilogue& epilogue);
// Whether the node is a layer that stores its sums as they are.
bool is_plain_layer(const ir::Node& node);

// Linear nodes with equal keys can become one with their weights stacked, epilogues aside.
using StackingKey = std::tuple<ir::ValueId, size_t, quant::Format, bool>;
StackingKey stacking_key(const ir::Graph& graph, const ir::Node& linear);
// The inputs of that one, given those of the parts. Adds its weight and bias to the graph.
std::vector<ir::ValueId> stack_inputs(ir::Graph& graph,
                                      std::span<const std::vector<ir::ValueId>> parts);

}  // namespace idaten::passes
