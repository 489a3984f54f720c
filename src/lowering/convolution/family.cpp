#include "lowering/convolution/family.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "lowering/convolution/layer.h"

namespace idaten::lowering {
namespace {

using convolution::Layer;

// Null where the transforms would cost more than they save.
const kernels::WinogradKernels* choose_winograd(const Layer& layer, const Shape& output) {
  constexpr size_t least_channels = 16;
  // The transformed weights are up to four times the size, and with fewer tiles than this they take
  // longer to read than to multiply.
  constexpr size_t least_tiles = 9;

  const auto is_plain_3 = [](const ir::WindowAxis& axis) {
    return axis.size == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  const auto& axes = layer.op.window.axes;
  if (layer.op.transposed || layer.op.groups != 1 || axes.size() != 2 ||
      !std::ranges::all_of(axes, is_plain_3) ||
      std::min(layer.depth, layer.outputs) < least_channels) {
    return nullptr;
  }
  if (!output.is_ranked() || output[2] == dynamic || output[3] == dynamic) {
    return &layer.kernels.winograd_4;
  }
  for (const auto* winograd : {&layer.kernels.winograd_4, &layer.kernels.winograd_2}) {
    if (std::min(output[2], output[3]) >= winograd->size &&
        divide_up(output[2], winograd->size) * divide_up(output[3], winograd->size) >=
            least_tiles) {
      return winograd;
    }
  }
  return nullptr;
}

}  // namespace

Emitter lower(const ir::Convolution& op, const ir::Node& node, Compilation& compilation) {
  const ir::Graph& graph = compilation.graph;
  const size_t axes = op.window.axes.size();
  // Only f32 constants are stored tensors.
  if (axes < 1 || axes > 2 || !graph.value(node.inputs[ir::Convolution::Weight]).stored) {
    return lower_to_reference(node);
  }
  compilation.taken_inputs.insert(ir::Convolution::Weight);
  const Layer layer(op, node, compilation);
  if (layer.depth == 1 && op.groups > 1) {
    return lower_depthwise(layer, compilation);
  }
  if (const auto* winograd = choose_winograd(layer, graph.value(node.output()).type.shape)) {
    return lower_winograd(layer, *winograd, compilation);
  }
  return lower_direct(layer, compilation);
}

}  // namespace idaten::lowering
