// A transposed convolution whose windows tile its output, and whose few output channels would leave
// most lanes idle. It is one pointwise product with a channel for each tap and output channel.
#include <algorithm>

#include "lowering/convolution/panels.h"
#include "lowering/elementwise/plane.h"

namespace idaten::lowering::convolution {
namespace {

struct SubpixelStep {
  const Layer& layer;
  const Panels& panels;
  kernels::PatchKernel copy;
  Geometry geometry;
  InputImage x;
  Outputs outputs;
  Tiling tiling;  // Of the input.
  // In the scratch.
  size_t outputs_offset = 0;
  size_t bias_offset = 0;
  size_t sums_offset = 0;
  size_t weights_offset = 0;

  size_t channels() const { return layer.outputs / (geometry.rows.size * geometry.columns.size); }
  size_t sums_stride() const { return round_up(layer.outputs, layer.kernels.lanes); }

  size_t lay_out_scratch() {
    const size_t height = divide_up(geometry.rows.input, tiling.parts.rows);
    const size_t width = divide_up(geometry.columns.input, tiling.parts.columns);
    ScratchLayout scratch;
    scratch.add(x.scratch_bytes(height, width));
    outputs_offset = scratch.add(outputs.scratch_bytes(height * geometry.rows.size,
                                                       width * geometry.columns.size,
                                                       geometry.columns.output, channels()));
    bias_offset = scratch.add(sums_stride() * sizeof(float));
    sums_offset = scratch.add(height * width * sums_stride() * sizeof(float));
    weights_offset = scratch.add(panels[panels.size() - 1].floats * sizeof(float));
    return scratch.bytes();
  }

  void operator()(size_t task, std::byte* scratch) const {
    Block inputs = tiling.block(task);
    inputs.channels = {0, layer.depth};
    const auto scaled = [](Range range, size_t factor) {
      return Range{range.first * factor, range.end * factor};
    };
    const Block block = {inputs.image,
                         scaled(inputs.rows, geometry.rows.size),
                         scaled(inputs.columns, geometry.columns.size),
                         {0, channels()}};
    const kernels::Destination to = outputs.open(geometry, block, scratch + outputs_offset);
    auto* const sums = reinterpret_cast<float*>(scratch + sums_offset);
    multiply(inputs, {sums, static_cast<ptrdiff_t>(sums_stride()), nullptr, 0, to.epilogue},
             scratch);
    spread(sums, block, to);
    outputs.close(geometry, block, scratch + outputs_offset);
  }

  void multiply(const Block& inputs, const kernels::Destination& sums, std::byte* scratch) const {
    auto* const bias = reinterpret_cast<float*>(scratch + bias_offset);
    std::fill_n(bias, sums_stride(), 0.0F);
    for (size_t first = 0; outputs.bias(0) != nullptr && first < layer.outputs;
         first += channels()) {
      std::copy_n(outputs.bias(0), channels(), bias + first);
    }
    const auto span = [](Range range, ptrdiff_t step, size_t output_step) {
      return kernels::Span{.count = range.size(),
                           .input = static_cast<ptrdiff_t>(range.first) * step,
                           .input_step = step,
                           .output_step = output_step};
    };
    kernels::PanelProduct product = {.input = x.read(inputs, scratch),
                                     .depth = layer.depth,
                                     .channel_step = 1,
                                     .destination = sums};
    for (size_t index = 0; index < panels.size(); ++index) {
      const Panel& panel = panels[index];
      product.weights = product.upcoming =
          panels.widened(panel, {0, panel.floats}, scratch + weights_offset);
      product.bias = bias + panel.first_channel;
      product.channels = panel.floats / layer.depth;
      product.destination.out = sums.out + panel.first_channel;
      layer.kernels.multiply(product, {span(inputs.rows, x.steps().row, inputs.columns.size()),
                                       span(inputs.columns, x.steps().column, 1)});
    }
  }

  void spread(const float* sums, const Block& block, const kernels::Destination& to) const {
    const size_t height = geometry.rows.size;
    const size_t width = geometry.columns.size;
    const size_t count = block.columns.size() / width;
    const auto stride = static_cast<size_t>(to.out_stride);
    // In a dense result, a row of the window is one run.
    const size_t run = stride == channels() ? width : 1;
    for (size_t row = 0; row < block.rows.size(); ++row) {
      const float* from =
          sums + row / height * count * sums_stride() + row % height * width * channels();
      float* out =
          to.out +
          ((block.rows.first + row) * geometry.columns.output + block.columns.first) * stride;
      for (size_t tap = 0; tap < width; tap += run) {
        copy({count,
              run * channels(),
              {plane(out + tap * stride, width * stride),
               plane(from + tap * channels(), sums_stride())}});
      }
    }
  }
};

void emit_subpixel(const Layer& layer, const Panels& panels, Emission& steps) {
  // The sums wait in the L1 cache.
  constexpr size_t block_floats = size_t{6} << 10;
  const Geometry geometry(layer, steps);
  const InputImage x = input_image(layer, geometry, steps);
  const size_t pixels =
      std::max<size_t>(block_floats / round_up(layer.outputs, layer.kernels.lanes), 24);
  SubpixelStep step = {
      layer,
      panels,
      steps.isa().elementwise().patches.copy(sizeof(float)),
      geometry,
      x,
      Outputs(layer, steps),
      Tiling({geometry.images, geometry.rows.input, geometry.columns.input, 1}, pixels, 1, false)};
  const size_t scratch_bytes = step.lay_out_scratch();
  steps.add(geometry.label("subpixel gemm"), step.outputs.used_with(x.tensor()),
            step.tiling.tasks(), scratch_bytes, step);
}

}  // namespace

Emitter try_subpixel(const Layer& layer, Compilation& compilation) {
  const ir::Convolution& op = layer.op;
  const auto tiles = [](const ir::WindowAxis& axis) {
    return axis.size == axis.stride && axis.dilation == 1 && axis.pad_before == 0 &&
           axis.pad_after == 0;
  };
  constexpr size_t most_taps = 64;
  const size_t lanes = layer.kernels.lanes;
  if (!op.transposed || op.groups != 1 || layer.taps > most_taps ||
      !std::ranges::all_of(op.window.axes, tiles) || !op.output_extents.empty() ||
      std::ranges::any_of(op.output_padding, std::identity()) || layer.residual != ir::absent ||
      layer.slopes != ir::absent ||
      3 * round_up(layer.taps * layer.outputs, lanes) >
          2 * layer.taps * round_up(layer.outputs, lanes)) {
    return {};
  }
  Layer pointwise = layer;
  pointwise.outputs *= std::exchange(pointwise.taps, 1);
  pointwise.taps_as_outputs = true;
  const PanelLayout layout = {1,
                              pointwise.outputs,
                              layer.depth,
                              lanes,
                              panel_vectors(layer.kernels, layer.depth),
                              packed_type(layer, compilation)};
  return [pointwise, panels = Panels(pointwise, layout, compilation)](Emission& steps) {
    emit_subpixel(pointwise, panels, steps);
  };
}

}  // namespace idaten::lowering::convolution
