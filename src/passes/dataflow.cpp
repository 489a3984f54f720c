#include "passes/dataflow.h"

#include <algorithm>
#include <ranges>

namespace idaten::passes {

using namespace ir;

Dataflow::Dataflow(const Graph& graph) : graph_(graph), links_(graph.values().size()) {
  for (const ValueId output : graph.outputs()) {
    ++links_[output].uses;
    links_[output].is_output = true;
  }
  const auto is_needed = [&](ValueId value) {
    return uses(value) != 0 || graph.value(value).is_state;
  };
  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (std::ranges::none_of(node.outputs, is_needed)) {
      continue;
    }
    nodes_.emplace_back(node);
    for (const ValueId output : node.outputs) {
      links_[output].producer = &node;
    }
    for (const ValueId input : node.inputs) {
      if (input != absent) {
        ++links_[input].uses;
        links_[input].reader = &node;
      }
    }
  }
  std::ranges::reverse(nodes_);
}

const ir::Convolution* convolution_of(const ir::Node& node) {
  const auto* integer = op_if<ir::IntegerConvolution>(&node);
  return integer != nullptr ? &integer->convolution : op_if<ir::Convolution>(&node);
}

bool is_unary(const Node* node, UnaryKind kind) {
  const auto* op = op_if<Unary>(node);
  return op != nullptr && op->function.kind == kind;
}

bool is_binary(const Node* node, BinaryKind kind) {
  const auto* op = op_if<Binary>(node);
  return op != nullptr && op->kind == kind;
}

std::optional<std::vector<int64_t>> integers_of(const Graph& graph, ValueId value) {
  if (value == absent) {
    return std::vector<int64_t>();
  }
  const auto& literal = graph.value(value).literal;
  return literal ? std::optional(literal->view().to_vector<int64_t>()) : std::nullopt;
}

std::optional<float> scalar_beside(const Graph& graph, ValueId value, ValueId partner) {
  const ValueInfo& info = graph.value(value);
  if (!info.literal || !is_float(info.type.dtype) || info.type.dtype == DType::F64 ||
      info.type.shape.elements() != 1 || info.type.shape.rank() > shape_of(graph, partner).rank()) {
    return std::nullopt;
  }
  return info.literal->view().get<float>(0);
}

std::optional<float> scalar_operand(const Graph& graph, const Node& binary, size_t input) {
  return scalar_beside(graph, binary.inputs[input], binary.inputs[1 - input]);
}

}  // namespace idaten::passes
