#include <array>
#include <map>
#include <set>

#include "passes/passes.h"
#include "passes/rewriter.h"

namespace idaten::passes {
namespace {

using namespace ir;

// A fused node is added in its consumer's place, where all of its inputs exist. The Linear it came
// from is left without readers.
class Fuser {
 public:
  explicit Fuser(const Graph& source) : rewriter_(source), uses_(count_uses(source)) {}

  void visit(const Node& node) {
    std::optional<Node> fused = fuse(node);
    const Node& added =
        fused ? rewriter_.emit(node, fused->op, fused->inputs) : rewriter_.copy(node);
    if (std::holds_alternative<Linear>(node.op) && uses_[node.inputs[Linear::Weight]] > 1) {
      shared_weights_.insert(added.inputs[Linear::Weight]);
    }
    if (std::holds_alternative<Linear>(added.op) && uses_[node.output()] == 1 &&
        added.inputs[Linear::Residual] == absent) {
      open_linears_.emplace(node.output(), rewriter_.target().nodes().back());
    }
  }

  Graph finish() { return remove_dead_nodes(rewriter_.finish()); }

 private:
  std::optional<Node> open_linear(ValueId old) const {
    const auto found = open_linears_.find(old);
    return found == open_linears_.end() ? std::nullopt : std::optional(found->second);
  }

  std::optional<Node> fuse(const Node& node) {
    if (const auto* unary = std::get_if<Unary>(&node.op);
        unary != nullptr &&
        (unary->function.kind == UnaryKind::Silu || unary->function.kind == UnaryKind::GeluTanh ||
         unary->function.kind == UnaryKind::Gelu)) {
      return with_activation(node.inputs[Unary::X], unary->function);
    }
    if (const auto* binary = std::get_if<Binary>(&node.op);
        binary != nullptr &&
        (binary->kind == BinaryKind::Add || binary->kind == BinaryKind::Multiply) &&
        rewriter_.source().value(node.inputs[0]).type ==
            rewriter_.source().value(node.inputs[1]).type) {
      const auto join = [&](ValueId first, ValueId second) {
        return binary->kind == BinaryKind::Add ? with_residual(first, second)
                                               : with_gate(first, second);
      };
      std::optional<Node> fused = join(node.inputs[Binary::Left], node.inputs[Binary::Right]);
      return fused ? fused : join(node.inputs[Binary::Right], node.inputs[Binary::Left]);
    }
    return std::nullopt;
  }

  std::optional<Node> with_activation(ValueId x, UnaryFunction function) const {
    std::optional<Node> node = open_linear(x);
    if (!node || !is_plain(std::get<Linear>(node->op).epilogue) ||
        std::get<Linear>(node->op).gated) {
      return std::nullopt;
    }
    std::get<Linear>(node->op).epilogue.activation = function;
    return node;
  }

  std::optional<Node> with_residual(ValueId x, ValueId residual) {
    std::optional<Node> node = open_linear(x);
    if (node) {
      node->inputs[Linear::Residual] = rewriter_[residual];
    }
    return node;
  }

  std::optional<Node> with_gate(ValueId gate_value, ValueId operand_value) {
    std::optional<Node> gate = open_linear(gate_value);
    const std::optional<Node> operand = open_linear(operand_value);
    if (!gate || !operand || !can_stack(rewriter_.target(), *gate, *operand)) {
      return std::nullopt;
    }
    auto& gate_op = std::get<Linear>(gate->op);
    const auto& operand_op = std::get<Linear>(operand->op);
    if (gate_op.gated || operand_op.gated || !is_plain(operand_op.epilogue)) {
      return std::nullopt;
    }
    // Stacking would pack such a weight once more.
    if (shared_weights_.contains(gate->inputs[Linear::Weight]) ||
        shared_weights_.contains(operand->inputs[Linear::Weight])) {
      return std::nullopt;
    }
    gate_op.gated = true;
    gate->inputs = stack_inputs(rewriter_.target(), std::array{gate->inputs, operand->inputs});
    gate->inputs.push_back(absent);
    return gate;
  }

  Rewriter rewriter_;
  std::vector<size_t> uses_;
  // The target's Linear nodes that have one reader and no residual yet, by their source value.
  std::map<ValueId, Node> open_linears_;
  std::set<ValueId> shared_weights_;  // Of the target.
};

}  // namespace

Graph fuse_epilogues(const Graph& graph) {
  Fuser fuser(graph);
  for (const Node& node : graph.nodes()) {
    fuser.visit(node);
  }
  return fuser.finish();
}

}  // namespace idaten::passes
