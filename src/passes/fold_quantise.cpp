#include <map>

#include "passes/codings.h"
#include "passes/extents.h"
#include "passes/passes.h"

namespace idaten::passes {
namespace {

using namespace ir;

// A fused node is added in its Quantise's place, and those that it stands for lose their readers.
class QuantiseFolder {
 public:
  explicit QuantiseFolder(const Graph& source)
      : source_(source), flow_(source), extents_(source), rewriter_(source) {}

  Graph run() {
    for (const Node& node : flow_.nodes()) {
      const auto coding = is_any_of<Quantise>(node.op) ? coding_of(source_, node) : std::nullopt;
      if (const auto fused = coding ? fuse(node.inputs[Scaled::X], *coding) : std::nullopt) {
        rewriter_.replace(node.output(),
                          target_.add_node(fused->op, fused->inputs, fused->name).output());
        fused_[node.output()] = target_.nodes().size() - 1;
      } else if (auto constant = is_any_of<Dequantise>(node.op)
                                     ? dequantised_constant(source_, node)
                                     : std::nullopt) {
        rewriter_.replace(node.output(), target_.add_constant(node.name, std::move(*constant)));
      } else {
        rewriter_.copy(node);
      }
    }
    return rewriter_.finish();
  }

 private:
  // Some codes of the source, and what they stand for.
  struct Codes {
    ValueId value;
    Coding coding;
  };

  std::optional<Codes> codes_of(ValueId value) const {
    const Node* node = value == absent ? nullptr : flow_.producer(value);
    const std::optional<Coding> coding = dequantised_coding(source_, node);
    return coding ? std::optional(Codes{node->inputs[Scaled::X], *coding}) : std::nullopt;
  }

  std::optional<Node> fuse(ValueId x, const Coding& result) {
    const Node* before = flow_.sole_producer(x);
    Epilogue bounds;
    if (is_unary(before, UnaryKind::Clamp)) {
      const UnaryFunction& clamp = std::get<Unary>(before->op).function;
      bounds = {{}, clamp.alpha, clamp.beta};
      before = clamp.alpha <= clamp.beta ? flow_.sole_producer(before->inputs[Unary::X]) : nullptr;
    }
    if (before == nullptr) {
      return std::nullopt;
    }
    Node node = {before->op, rewriter_.inputs_of(*before), {}, before->name};
    if (IntegerLayer* layer = integer_layer_of(node)) {
      if (const std::optional<Codes> residual = codes_of(before->inputs[IntegerLayer::Residual])) {
        node.inputs[IntegerLayer::Residual] = rewriter_[residual->value];
        layer->residual = residual->coding;
      }
      layer->result = result;
      return clamps(bounds) ? std::nullopt : std::optional(std::move(node));
    }

    const std::optional<Codes> first = is_any_of<Binary, Pool, Reduce, Resize>(node.op)
                                           ? codes_of(before->inputs[0])
                                           : std::nullopt;
    if (!first || before->outputs.size() != 1) {
      return std::nullopt;
    }
    node.inputs[0] = rewriter_[first->value];
    const auto coded = [&]<typename Op>(const Op& op, const Coding& right = {}) {
      node.op = Coded<Op>{op, first->coding, right, result, bounds.low, bounds.high};
      return std::move(node);
    };
    if (const auto* pool = op_if<Pool>(before)) {
      return coded(*pool);
    }
    if (const auto* reduce = op_if<Reduce>(before)) {
      return coded(*reduce);
    }
    if (const auto* resize = op_if<Resize>(before)) {
      return coded(*resize);
    }
    const auto& binary = std::get<Binary>(before->op);
    const std::optional<Codes> second = codes_of(before->inputs[Binary::Right]);
    if (!second || binary.kind > BinaryKind::Prelu) {
      return std::nullopt;
    }
    if (binary.kind == BinaryKind::Add) {
      if (std::optional<Node> layer = with_residual(*before, {*first, *second}, bounds, result)) {
        return layer;
      }
    }
    node.inputs[Binary::Right] = rewriter_[second->value];
    return coded(binary, second->coding);
  }

  // The layer that makes one operand of a sum, with the other as its residual. It still rounds its
  // own result first, so that fusing changes no code.
  std::optional<Node> with_residual(const Node& sum, const std::array<Codes, 2>& operands,
                                    const Epilogue& bounds, const Coding& result) {
    for (const size_t side : {Binary::Left, Binary::Right}) {
      const auto& [codes, coding] = operands[side];
      const Codes& residual = operands[1 - side];
      if (!fused_.contains(codes) || flow_.uses(codes) != 1 || flow_.uses(sum.inputs[side]) != 1 ||
          !extents_.same_shape(codes, residual.value)) {
        continue;
      }
      Node node = target_.nodes()[fused_[codes]];
      IntegerLayer* layer = integer_layer_of(node);
      if (layer == nullptr || node.inputs[IntegerLayer::Residual] != absent ||
          clamps(epilogue_of(node)) || !is_same(layer->result, coding)) {
        continue;
      }
      *layer = {coding, residual.coding, result};
      epilogue_of(node).low = bounds.low;
      epilogue_of(node).high = bounds.high;
      node.inputs[IntegerLayer::Residual] = rewriter_[residual.value];
      return node;
    }
    return std::nullopt;
  }

  static IntegerLayer* integer_layer_of(Node& node) {
    IntegerLayer* linear = std::get_if<IntegerLinear>(&node.op);
    return linear != nullptr ? linear : std::get_if<IntegerConvolution>(&node.op);
  }

  const Graph& source_;
  Dataflow flow_;
  Extents extents_;
  Rewriter rewriter_;
  Graph& target_ = rewriter_.target();
  std::map<ValueId, size_t> fused_;  // Where the target has the node for some codes of the source.
};

}  // namespace

Graph fold_quantise(const Graph& graph) {
  return QuantiseFolder(graph).run();
}

}  // namespace idaten::passes
