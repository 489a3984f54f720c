#include "lowering/convolution/family.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "lowering/convolution/chain.h"
#include "lowering/convolution/neighbours.h"
#include "lowering/sparse/family.h"

namespace idaten::lowering {
namespace {

using convolution::Layer;

bool has_window(const Layer& layer, size_t least_size, size_t most_size, size_t stride) {
  const auto& axes = layer.op.window.axes;
  return !layer.op.transposed && axes.size() == 2 &&
         std::ranges::all_of(axes, [&](const ir::WindowAxis& axis) {
           return axis.size >= least_size && axis.size <= most_size && axis.stride == stride &&
                  axis.dilation == 1;
         });
}

// Transformed weights are up to four times the size, and with few tiles they take longer to read
// than to multiply. An image of unknown size counts as large.
bool has_tiles(const Shape& output, const kernels::WinogradKernels& winograd, size_t least_tiles) {
  if (!output.is_ranked() || output[2] == dynamic || output[3] == dynamic) {
    return true;
  }
  const size_t size = winograd.shape.size;
  return std::min(output[2], output[3]) >= size &&
         divide_up(output[2], size) * divide_up(output[3], size) >= least_tiles;
}

// Empty where the transforms would cost more than they save.
Emitter try_winograd(const Layer& layer, Compilation& compilation) {
  const kernels::ConvolutionKernels& kernels = layer.kernels;
  const Shape& output = compilation.graph.value(layer.node.output()).type.shape;
  const size_t channels = std::min(layer.depth, layer.outputs);
  if (layer.op.groups != 1) {
    // A wider group's transformed weights would not stay in the cache from tile to tile.
    constexpr size_t widest = 64;
    const bool suits =
        shares_vectors(layer) || (channels >= 8 && layer.depth % kernels::least_group == 0 &&
                                  std::max(layer.depth, layer.outputs) <= widest);
    return suits && has_window(layer, 3, 3, 1) && has_tiles(output, kernels.winograd_4, 12)
               ? lower_grouped_winograd(layer, compilation)
               : Emitter();
  }
  if (has_window(layer, 3, 3, 1) && channels >= 16) {
    if (has_tiles(output, kernels.winograd_4, 9)) {
      return lower_winograd(layer, kernels.winograd_4, compilation);
    }
    if (kernels.multiply_small_image != nullptr && divide_up(output[2], 4) == 2 &&
        divide_up(output[3], 4) == 2) {
      return lower_small_winograd(layer, compilation);
    }
    if (has_tiles(output, kernels.winograd_2, 9)) {
      return lower_winograd(layer, kernels.winograd_2, compilation);
    }
  }
  if (has_window(layer, 5, 5, 1) && channels >= 16 &&
      has_tiles(output, kernels.winograd_five_taps, 9)) {
    return lower_winograd(layer, kernels.winograd_five_taps, compilation);
  }
  if (has_window(layer, 3, 3, 2) && channels >= 32 &&
      has_tiles(output, kernels.winograd_strided, 25)) {
    return lower_winograd(layer, kernels.winograd_strided, compilation);
  }
  // A network's first layer often has a wide window, a stride of 2 and a photograph's channels.
  for (const auto* winograd : {&kernels.winograd_4, &kernels.winograd_four_taps}) {
    const size_t taps = winograd->shape.taps;
    if (has_window(layer, 2 * taps - 1, 2 * taps, 2) && (layer.depth == 3 || layer.depth == 4) &&
        layer.outputs >= 32 && has_tiles(output, *winograd, 25)) {
      Layer phases = layer;
      phases.depth *= 4;
      phases.taps = taps * taps;
      phases.in_phases = true;
      return lower_winograd(phases, *winograd, compilation);
    }
  }
  return {};
}

Emitter lower_alone(const Layer& layer, Compilation& compilation) {
  if (is_depthwise(layer) || find_sliding(layer) != nullptr) {
    return lower_depthwise(layer, compilation);
  }
  // Winograd in f32 saves more than f16 would.
  if (Emitter emit = try_winograd(layer, compilation)) {
    return emit;
  }
  if (Emitter emit = try_subpixel(layer, compilation)) {
    return emit;
  }
  return convolution::computes_in_halves(compilation) ? lower_in_halves(layer, compilation)
                                                      : lower_direct(layer, compilation);
}

}  // namespace

Emitter lower(const ir::Convolution& op, const ir::Node& node, Compilation& compilation) {
  if (convolution::fast_convolution(&node, compilation.graph) == nullptr) {
    return lower_to_reference(node);
  }
  if (Emitter sparse = lower_if_sparse(op, node, compilation)) {
    return sparse;
  }
  compilation.taken_inputs.insert(ir::Convolution::Weight);
  return lower_in_run(Layer(op, node, compilation), compilation, lower_alone);
}

Emitter try_halves(const ir::Linear& op, const ir::Node& node, Compilation& compilation) {
  const quant::StoredTensor& weights =
      *compilation.graph.value(node.inputs[ir::Linear::Weight]).stored;
  if (!convolution::computes_in_halves(compilation) || op.gated ||
      weights.format >= kernels::first_integer_format || weights.shape.elements() == 0) {
    return {};
  }
  // It is a convolution whose window has no axes.
  const auto convolution =
      std::make_shared<ir::Convolution>(ir::Convolution{.epilogue = op.epilogue});
  compilation.taken_inputs = {ir::Linear::Weight};
  return [convolution, emit = lower_in_halves(Layer(*convolution, node, compilation), compilation)](
             Emission& steps) { emit(steps); };
}

}  // namespace idaten::lowering
