#include "lowering/convolution/layer.h"

#include <algorithm>

namespace idaten::lowering::convolution {
namespace {

using ir::Convolution;

ir::AxisOrder pixel_order(const Layer& layer) {
  return ir::channels_last_order(layer.op.window.axes.size() + 2);
}

// Kernels clamp without leaving their registers, so an activation that clamps moves there.
Epilogue simplified(const Epilogue& epilogue, bool has_residual) {
  const auto [kind, low, high] = epilogue.activation;
  if (kind != UnaryKind::Clamp || has_residual) {
    return epilogue;
  }
  const auto outer = [&](float x) { return std::min(std::max(x, epilogue.low), epilogue.high); };
  return {{}, outer(low), outer(high)};
}

}  // namespace

Layer::Layer(const Convolution& convolution, const ir::Node& graph_node,
             const Compilation& compilation)
    : op(convolution), node(graph_node), kernels(compilation.isa.convolution()) {
  const Shape& weight = compilation.graph.value(input(Convolution::Weight)).type.shape;
  depth = op.transposed ? weight[0] / op.groups : weight[1];
  outputs = op.transposed ? weight[1] : weight[0] / op.groups;
  taps = weight.elements(2);
}

Geometry::Geometry(const Layer& layer, const Emission& steps) {
  const Shape& x = steps.shape(layer.input(Convolution::X));
  images = x[0];
  rows = x.rank() == 4 ? place_window(layer.op, 0, x[2]) : ir::PlacedAxis{{}, 1, 1};
  columns = place_window(layer.op, x.rank() - 3, x.back());
  const size_t pixels = layer.op.transposed ? images * x.elements(2) : output_pixels();
  flops = 2 * static_cast<double>(pixels) *
          static_cast<double>(layer.op.groups * layer.outputs * layer.depth * layer.taps);
}

Runs input_pixels(const Layer& layer, Emission& steps) {
  return steps.input_runs(layer.input(Convolution::X), pixel_order(layer));
}

Outputs::Outputs(const Layer& layer, Emission& steps)
    : bias_(steps.dense_input(layer.input(Convolution::Bias))),
      residual_(steps.input_runs(layer.input(Convolution::Residual), pixel_order(layer))),
      out_(steps.output_runs(layer.node.output(), pixel_order(layer), 1,
                             {layer.input(Convolution::Residual)})),
      epilogue_(simplified(layer.op.epilogue, residual_.slot != nullptr)) {}

const float* Outputs::bias(size_t channel) const {
  return bias_.slot == nullptr ? nullptr : bias_.data() + channel;
}

kernels::Destination Outputs::destination(size_t pixel, size_t channel) const {
  return {out_.run(pixel) + channel, out_.stride,
          residual_.slot == nullptr ? nullptr : residual_.run(pixel) + channel, residual_.stride,
          epilogue_};
}

}  // namespace idaten::lowering::convolution
