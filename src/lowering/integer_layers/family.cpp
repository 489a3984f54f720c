#include "lowering/integer_layers/family.h"

#include <algorithm>

#include "lowering/integer_layers/layer.h"

namespace idaten::lowering {
namespace integer_layers {
namespace {

bool has_kernel(const Layer& layer, const ir::Graph& graph) {
  // Each phase of a transposed convolution has weights of its own, even if no tap reaches it.
  constexpr size_t most_stride = 256;
  const auto is_stored = [](DType dtype) {
    return dtype == DType::I8 || dtype == DType::U8 || dtype == DType::F32;
  };
  if (const ir::Convolution* op = layer.convolution) {
    const auto is_wide = [](const ir::WindowAxis& axis) { return axis.stride > most_stride; };
    if (op->window.axes.empty() || op->window.axes.size() > 2 ||
        (op->transposed && std::ranges::any_of(op->window.axes, is_wide))) {
      return false;
    }
  }
  const ir::ValueInfo& weight = graph.value(layer.input(Role::Weight));
  return (is_stored(layer.op.result.dtype) || layer.op.result.dtype == DType::I32) &&
         is_stored(layer.op.residual.dtype) && !(weight.literal && weight.literal->bytes.empty());
}

Emitter lower_layer(const Layer& layer, Compilation& compilation) {
  if (!has_kernel(layer, compilation.graph)) {
    return lower_to_reference(layer.node);
  }
  const ir::Convolution* op = layer.convolution;
  const std::optional<ConstantWeights> weights = ConstantWeights::of(layer, compilation.graph);
  if (weights && op != nullptr && !op->transposed && weights->shape()[0] == op->groups &&
      weights->shape()[1] == 1) {
    return lower_depthwise(layer, *weights, compilation);
  }
  if (weights && op != nullptr &&
      suits_winograd(layer, *weights, compilation.graph.value(layer.node.output()).type.shape)) {
    return lower_winograd(layer, *weights, compilation);
  }
  return lower_product(layer, compilation);
}

}  // namespace

std::optional<ConstantWeights> ConstantWeights::of(const Layer& layer, const ir::Graph& graph) {
  ConstantWeights weights = {graph.value(layer.input(Role::Weight)).literal};
  if (!weights.literal) {
    return std::nullopt;
  }
  weights.codes = {weights.literal->view().as<uint8_t>(), nullptr, 0,
                   flip_of(weights.literal->type.dtype, true)};
  if (const ir::ValueId id = layer.input(Role::WeightZero); id != ir::absent) {
    weights.zeros = graph.value(id).literal;
    if (!weights.zeros) {
      return std::nullopt;
    }
    weights.codes.zeros = weights.zeros->view().as<uint8_t>();
    weights.codes.zero_step = weights.zeros->bytes.size() == 1 ? 0 : 1;
    weights.form = formatted("less value {}", id);
  }
  return weights;
}

Geometry Geometry::of(const Layer& layer, const Emission& steps) {
  const Shape& x = steps.shape(layer.input(Role::X));
  const ir::Convolution& op = *layer.convolution;
  return {x[0], x.rank() == 4 ? place_window(op, 0, x[2]) : ir::PlacedAxis{{}, 1, 1},
          place_window(op, x.rank() - 3, x.back())};
}

}  // namespace integer_layers

Emitter lower(const ir::IntegerConvolution& op, const ir::Node& node, Compilation& compilation) {
  return integer_layers::lower_layer(
      {op, &op.convolution, op.convolution.epilogue, node, compilation.isa.integer_layers()},
      compilation);
}

Emitter lower(const ir::IntegerLinear& op, const ir::Node& node, Compilation& compilation) {
  return integer_layers::lower_layer(
      {op, nullptr, op.epilogue, node, compilation.isa.integer_layers()}, compilation);
}

}  // namespace idaten::lowering
