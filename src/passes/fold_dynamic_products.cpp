#include <algorithm>

#include "passes/passes.h"
#include "passes/rewriter.h"
#include "passes/weight_views.h"

namespace idaten::passes {
namespace {

using namespace ir;

// cast(sums) * (x scale * weight scales) + bias, where the bias is optional.
struct ScaledSums {
  const Node* layer;
  ValueId x_scale;
  std::vector<float> weight_scales;
  std::vector<float> bias;
};

class Matcher {
 public:
  explicit Matcher(const Dataflow& flow) : flow_(flow), graph_(flow.graph()) {}

  std::optional<ScaledSums> match(const Node& node) const {
    const bool adds = is_binary(&node, BinaryKind::Add);
    if (!adds && !is_binary(&node, BinaryKind::Multiply)) {
      return std::nullopt;
    }
    for (const size_t side : {Binary::Left, Binary::Right}) {
      const Node* before = flow_.sole_producer(node.inputs[side]);
      const ValueId operand = node.inputs[1 - side];
      if (auto sums = adds ? with_bias(before, operand) : with_scales(before, operand)) {
        return sums;
      }
    }
    return std::nullopt;
  }

 private:
  std::optional<std::vector<float>> for_channels(ValueId constant, const Node& layer) const {
    const Shape& result = shape_of(graph_, layer.output());
    const size_t axis = is_any_of<IntegerLinear>(layer.op) ? result.rank() - 1 : 1;
    return result.is_ranked() && result[axis] != dynamic
               ? per_channel(graph_.value(constant), result, axis)
               : std::nullopt;
  }

  bool gives_bare_sums(const Node* layer) const {
    return layer != nullptr && is_any_of<IntegerLinear, IntegerConvolution>(layer->op) &&
           graph_.value(layer->output()).type.dtype == DType::I32 && is_plain_layer(*layer) &&
           layer->inputs[IntegerLayer::Bias] == absent;
  }

  std::optional<ScaledSums> with_scales(const Node* cast, ValueId scales) const {
    if (op_if<Cast>(cast) == nullptr || op_if<Cast>(cast)->dtype != DType::F32) {
      return std::nullopt;
    }
    const Node* layer = flow_.sole_producer(cast->inputs[Cast::X]);
    const Node* product = flow_.producer(scales);
    if (!gives_bare_sums(layer) || !is_binary(product, BinaryKind::Multiply)) {
      return std::nullopt;
    }
    for (const size_t side : {Binary::Left, Binary::Right}) {
      const Shape& x_scale = shape_of(graph_, product->inputs[side]);
      auto weight_scales = for_channels(product->inputs[1 - side], *layer);
      if (weight_scales && x_scale.is_fixed() && x_scale.elements() == 1 &&
          x_scale.rank() <= shape_of(graph_, layer->output()).rank()) {
        return ScaledSums{layer, product->inputs[side], *std::move(weight_scales)};
      }
    }
    return std::nullopt;
  }

  std::optional<ScaledSums> with_bias(const Node* scaling, ValueId constant) const {
    std::optional<ScaledSums> sums =
        is_binary(scaling, BinaryKind::Multiply) ? match(*scaling) : std::nullopt;
    auto bias = sums ? for_channels(constant, *sums->layer) : std::nullopt;
    if (!sums || !bias) {
      return std::nullopt;
    }
    sums->bias = *std::move(bias);
    return sums;
  }

  const Dataflow& flow_;
  const Graph& graph_;
};

ValueId emit_layer(const ScaledSums& sums, Rewriter& rewriter) {
  Graph& target = rewriter.target();
  const auto add = [&](const std::vector<float>& values) {
    return values.empty() ? absent
                          : target.add_constant({}, quant::from_floats({values.size()}, values));
  };
  std::vector<ValueId> inputs = rewriter.inputs_of(*sums.layer);
  inputs[IntegerLayer::XScale] = rewriter[sums.x_scale];
  inputs[IntegerLayer::WeightScale] = add(sums.weight_scales);
  inputs[IntegerLayer::Bias] = add(sums.bias);
  Operator op = sums.layer->op;
  auto* linear = std::get_if<IntegerLinear>(&op);
  (linear != nullptr ? linear->result : std::get<IntegerConvolution>(op).result) = {};
  return target.add_node(op, std::move(inputs), sums.layer->name).output();
}

}  // namespace

Graph fold_dynamic_products(const Graph& graph) {
  const Dataflow flow(graph);
  const Matcher matcher(flow);
  Rewriter rewriter(graph);
  for (const Node& node : flow.nodes()) {
    if (const std::optional<ScaledSums> sums = matcher.match(node)) {
      rewriter.replace(node.output(), emit_layer(*sums, rewriter));
    } else {
      rewriter.copy(node);
    }
  }
  return rewriter.finish();
}

}  // namespace idaten::passes
