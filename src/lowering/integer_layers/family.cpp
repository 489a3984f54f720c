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

std::optional<Layer> as_declared(const ir::Node& node, const Compilation& compilation) {
  const kernels::IntegerLayerKernels& kernels = compilation.isa.integer_layers();
  const auto if_fast = [&](const Layer& layer) {
    return has_kernel(layer, compilation.graph) ? std::optional(layer) : std::nullopt;
  };
  if (const auto* op = std::get_if<ir::IntegerConvolution>(&node.op)) {
    return if_fast({*op, &op->convolution, op->convolution.epilogue, node, kernels});
  }
  const auto* op = std::get_if<ir::IntegerLinear>(&node.op);
  return op == nullptr ? std::nullopt : if_fast({*op, nullptr, op->epilogue, node, kernels});
}

// Codes that only pass between nearby layers are stored with the sign that the dot product wants,
// which saves their readers a copy. `user` is any of those layers.
bool is_flipped(ir::ValueId id, const ir::Node& user, const Compilation& compilation) {
  constexpr size_t most_nodes = 16;
  const ir::Graph& graph = compilation.graph;
  const kernels::IntegerLayerKernels& kernels = compilation.isa.integer_layers();
  const size_t last = compilation.readers[id].last_node;
  if (kernels.step_depth != 4 || last == graph.nodes().size() || &graph.nodes()[last] < &user ||
      graph.value(id).type.dtype != (kernels.is_signed ? DType::U8 : DType::I8)) {
    return false;
  }
  for (size_t back = 0; back <= std::min(last, most_nodes); ++back) {
    const ir::Node& node = graph.nodes()[last - back];
    const bool makes = std::ranges::count(node.outputs, id) != 0;
    const auto reads = std::ranges::count(node.inputs, id);
    if (!makes && reads == 0) {
      continue;
    }
    const std::optional<Layer> layer = as_declared(node, compilation);
    if (!layer || !ConstantWeights::of(*layer, graph) ||
        reads != (layer->input(Role::X) == id) + (layer->input(Role::Residual) == id)) {
      return false;
    }
    if (makes) {
      return true;
    }
  }
  return false;
}

Emitter lower_layer(const ir::Node& node, Compilation& compilation) {
  const std::optional<Layer> fast = Layer::of(node, compilation);
  if (!fast) {
    return lower_to_reference(node);
  }
  const Layer& layer = *fast;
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

std::optional<Layer> Layer::of(const ir::Node& node, const Compilation& compilation) {
  std::optional<Layer> layer = as_declared(node, compilation);
  if (layer) {
    for (const ir::ValueId id :
         {layer->input(Role::X), layer->input(Role::Residual), node.output()}) {
      if (id != ir::absent && is_flipped(id, node, compilation)) {
        layer->flipped.push_back(id);
      }
    }
  }
  return layer;
}

Coding Layer::stored(ir::ValueId id, Coding declared, const Emission& steps) const {
  // A value that is known is the reference evaluator's.
  if (std::ranges::count(flipped, id) == 0 || steps.known(id) != nullptr) {
    return declared;
  }
  return declared.dtype == DType::I8 ? Coding{DType::U8, declared.scale, declared.zero - INT8_MIN}
                                     : Coding{DType::I8, declared.scale, declared.zero + INT8_MIN};
}

uint8_t Layer::x_flip(bool to_signed, const Emission& steps) const {
  const ir::ValueId x = input(Role::X);
  return flip_of(stored(x, {steps.type(x).dtype}, steps).dtype, to_signed);
}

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

std::vector<Range> split_into_panels(size_t channels, const kernels::IntegerLayerKernels& kernels) {
  const size_t vectors = divide_up(channels, kernels.lanes);
  std::vector<Range> parts(divide_up(vectors, kernels.panel_vectors));
  for (size_t part = 0; part < parts.size(); ++part) {
    const Range range = convolution::share(vectors, part, parts.size());
    parts[part] = {range.first * kernels.lanes, range.end * kernels.lanes};
  }
  return parts;
}

Geometry Geometry::of(const Layer& layer, const Emission& steps) {
  const Shape& x = steps.shape(layer.input(Role::X));
  const ir::Convolution& op = *layer.convolution;
  return {x[0], x.rank() == 4 ? place_window(op, 0, x[2]) : ir::PlacedAxis{{}, 1, 1},
          place_window(op, x.rank() - 3, x.back())};
}

}  // namespace integer_layers

Emitter lower(const ir::IntegerConvolution& /*op*/, const ir::Node& node,
              Compilation& compilation) {
  return integer_layers::lower_layer(node, compilation);
}

Emitter lower(const ir::IntegerLinear& /*op*/, const ir::Node& node, Compilation& compilation) {
  return integer_layers::lower_layer(node, compilation);
}

}  // namespace idaten::lowering
