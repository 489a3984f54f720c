#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "passes/extents.h"
#include "passes/narrow_floats.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace idaten::passes {
namespace {

using namespace ir;

bool is_activation(UnaryKind kind) {
  using enum UnaryKind;
  constexpr std::array kinds = {Clamp,     Gelu,    GeluTanh, HardSigmoid, HardSwish,
                                LeakyRelu, Sigmoid, Silu,     Tanh};
  return std::ranges::count(kinds, kind) != 0;
}

// A fused node is added in its consumer's place, where all of its inputs exist. The layer it came
// from is left without readers.
class Fuser {
 public:
  explicit Fuser(const Graph& source) : flow_(source), extents_(source), rewriter_(source) {}

  Graph run() {
    for (const Node& node : flow_.nodes()) {
      visit(node);
    }
    return rewriter_.finish();
  }

 private:
  void visit(const Node& node) {
    Graph& target = rewriter_.target();
    if (const std::optional<Node> fused = fuse(node)) {
      rewriter_.replace(node.output(),
                        target.add_node(fused->op, fused->inputs, fused->name).output());
    } else {
      rewriter_.copy(node);
    }
    const Node& added = target.nodes().back();
    if (is_any_of<Linear>(node.op) && flow_.uses(node.inputs[Linear::Weight]) > 1) {
      shared_weights_.insert(added.inputs[Linear::Weight]);
    }
    const DType dtype = target.value(added.output()).type.dtype;
    if (is_layer(added) && flow_.uses(node.output()) == 1 &&
        (dtype == DType::F32 || (is_narrow_float(dtype) && is_any_of<Convolution>(added.op)))) {
      open_layers_.emplace(node.output(), target.nodes().size() - 1);
    }
  }

  // A copy of the layer that makes a value of the source, if it can take in that value's reader.
  std::optional<Node> open_layer(ValueId old) {
    const auto found = open_layers_.find(old);
    if (found == open_layers_.end()) {
      return std::nullopt;
    }
    Node layer = rewriter_.target().nodes()[found->second];
    return clamps(epilogue_of(layer)) ? std::nullopt : std::optional(std::move(layer));
  }

  std::optional<Node> fuse(const Node& node) {
    if (const auto* unary = op_if<Unary>(&node)) {
      return with_function(node.inputs[Unary::X], unary->function);
    }
    const bool adds = is_binary(&node, BinaryKind::Add);
    if (!adds && !is_binary(&node, BinaryKind::Multiply)) {
      return std::nullopt;
    }
    const auto join = [&](ValueId first, ValueId second) {
      return adds ? with_residual(first, second) : with_gate(first, second);
    };
    std::optional<Node> fused = join(node.inputs[Binary::Left], node.inputs[Binary::Right]);
    return fused ? fused : join(node.inputs[Binary::Right], node.inputs[Binary::Left]);
  }

  std::optional<Node> with_function(ValueId x, UnaryFunction function) {
    std::optional<Node> layer = open_layer(x);
    const bool is_clamp = function.kind == UnaryKind::Clamp;
    if (!layer || !is_activation(function.kind) ||
        (is_clamp && !(function.alpha <= function.beta))) {
      return std::nullopt;
    }
    Epilogue& epilogue = epilogue_of(*layer);
    if (is_plain_layer(*layer)) {
      epilogue.activation = function;
    } else if (is_clamp) {
      epilogue.low = function.alpha;
      epilogue.high = function.beta;
    } else {
      return std::nullopt;
    }
    return layer;
  }

  std::optional<Node> with_residual(ValueId x, ValueId residual) {
    std::optional<Node> layer = open_layer(x);
    if (!layer || layer->inputs[Layer::Residual] != absent || !extents_.same_shape(x, residual)) {
      return std::nullopt;
    }
    layer->inputs[Layer::Residual] = rewriter_[residual];
    return layer;
  }

  std::optional<Node> with_gate(ValueId gate_value, ValueId operand_value) {
    std::optional<Node> gate = open_layer(gate_value);
    const std::optional<Node> operand = open_layer(operand_value);
    // Stacking would pack a shared weight once more.
    const auto can_stack = [&](const std::optional<Node>& layer) {
      return layer && is_any_of<Linear>(layer->op) &&
             !shared_weights_.contains(layer->inputs[Linear::Weight]);
    };
    Graph& target = rewriter_.target();
    if (!can_stack(gate) || !can_stack(operand) || is_gated(*gate) ||
        gate->inputs[Linear::Residual] != absent || !is_plain_layer(*operand) ||
        stacking_key(target, *gate) != stacking_key(target, *operand) ||
        !extents_.same_shape(gate_value, operand_value)) {
      return std::nullopt;
    }
    std::get<Linear>(gate->op).gated = true;
    gate->inputs = stack_inputs(target, std::array{gate->inputs, operand->inputs});
    return gate;
  }

  Dataflow flow_;
  Extents extents_;
  Rewriter rewriter_;
  // Where the target has the layers whose results have one use, by their source value.
  std::map<ValueId, size_t> open_layers_;
  std::set<ValueId> shared_weights_;  // Of the target.
};

}  // namespace

Graph fuse_epilogues(const Graph& graph) {
  return Fuser(graph).run();
}

}  // namespace idaten::passes
