// Who makes and who reads each value, and what the small constants hold.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "ir/graph.h"

namespace idaten::passes {

// Dead nodes are left out of every answer.
class Dataflow {
 public:
  explicit Dataflow(const ir::Graph& graph);

  const ir::Graph& graph() const { return graph_; }
  const std::vector<std::reference_wrapper<const ir::Node>>& nodes() const { return nodes_; }

  // How many inputs of nodes and outputs of the graph it is.
  size_t uses(ir::ValueId value) const { return links_[value].uses; }
  bool is_output(ir::ValueId value) const { return links_[value].is_output; }
  // Null for an input or a constant.
  const ir::Node* producer(ir::ValueId value) const { return links_[value].producer; }

  // Null unless the value has one use, so that fusing its two ends repeats no work.
  const ir::Node* sole_producer(ir::ValueId value) const {
    return uses(value) == 1 ? producer(value) : nullptr;
  }
  const ir::Node* sole_reader(ir::ValueId value) const {
    return uses(value) == 1 ? links_[value].reader : nullptr;
  }

 private:
  struct Links {
    const ir::Node* producer = nullptr;
    const ir::Node* reader = nullptr;
    size_t uses = 0;
    bool is_output = false;
  };

  const ir::Graph& graph_;
  std::vector<std::reference_wrapper<const ir::Node>> nodes_;
  std::vector<Links> links_;
};

// These accept a null node.
template <typename Op>
const Op* op_if(const ir::Node* node) {
  return node == nullptr ? nullptr : std::get_if<Op>(&node->op);
}
bool is_unary(const ir::Node* node, UnaryKind kind);
bool is_binary(const ir::Node* node, BinaryKind kind);

// The node's own, or that of an IntegerConvolution.
const ir::Convolution* convolution_of(const ir::Node& node);

template <typename... Ops>
bool is_any_of(const ir::Operator& op) {
  return (std::holds_alternative<Ops>(op) || ...);
}

inline const Shape& shape_of(const ir::Graph& graph, ir::ValueId value) {
  return graph.value(value).type.shape;
}

// The elements of a constant, none for an absent input, and nothing for any other value.
std::optional<std::vector<int64_t>> integers_of(const ir::Graph& graph, ir::ValueId value);
// The value of an f32 constant of one element, unless it would add axes to `partner`.
std::optional<float> scalar_beside(const ir::Graph& graph, ir::ValueId value, ir::ValueId partner);
// The same for one operand of a Binary.
std::optional<float> scalar_operand(const ir::Graph& graph, const ir::Node& binary, size_t input);

}  // namespace idaten::passes
