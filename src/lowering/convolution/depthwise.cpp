// Convolution in which every output channel reads one input channel.
#include <algorithm>

#include "lowering/convolution/geometry.h"
#include "lowering/convolution/panels.h"

namespace idaten::lowering::convolution {
namespace {

const kernels::SlidingKernel* find_sliding(const Layer& layer) {
  const ir::WindowAxis& axis = layer.op.window.axes.back();
  for (const kernels::SlidingKernel& kernel : layer.kernels.sliding) {
    if (!layer.op.transposed && axis.dilation == 1 && axis.size == kernel.width &&
        axis.stride == kernel.stride) {
      return &kernel;
    }
  }
  return nullptr;
}

// With a multiplier, each input channel is repeated so that it lines up with its outputs.
Runs aligned_input(const Layer& layer, const Geometry& geometry, Emission& steps) {
  const Runs x = input_pixels(layer, steps);
  if (layer.outputs == 1) {
    return x;
  }
  const size_t channels = layer.op.groups * layer.outputs;
  const size_t pixels = geometry.images * geometry.rows.input * geometry.columns.input;
  const Runs repeated = {steps.temporary(checked_multiply(pixels, channels * sizeof(float))),
                         static_cast<ptrdiff_t>(channels)};
  steps.add_by_rows({"repeat channels"}, std::array<Tensor, 2>{x, repeated}, pixels, channels,
                    [&layer, x, repeated](size_t first, size_t count) {
                      for (size_t pixel = first; pixel < first + count; ++pixel) {
                        float* to = repeated.run(pixel);
                        for (const float value : std::span(x.run(pixel), layer.op.groups)) {
                          to = std::fill_n(to, layer.outputs, value);
                        }
                      }
                    });
  return repeated;
}

Tiling choose_tiling(const Geometry& geometry, size_t vectors, size_t channels, size_t workers) {
  constexpr size_t least_floats = size_t{4} << 10;
  constexpr size_t band_floats = size_t{32} << 10;
  const size_t pixels = geometry.output_pixels();
  const Tiling::Extents extents = {geometry.images, geometry.rows.output, geometry.columns.output,
                                   vectors};
  const size_t sharers = std::min(workers, divide_up(pixels * channels, least_floats));
  if (too_small_to_share(pixels, sharers)) {
    return {extents, pixels, sharers, true};
  }
  const size_t bands = round_up(divide_up(pixels * channels, band_floats), sharers);
  return {extents, divide_up(pixels, bands), 1, false};
}

struct DepthwiseStep {
  const Layer& layer;
  const Panels& panels;
  const kernels::SlidingKernel* sliding;
  Geometry geometry;
  Runs x;
  Outputs outputs;
  AxisSpans rows;
  AxisSpans columns;
  Tiling tiling;

  void operator()(size_t task, std::byte* /*scratch*/) const {
    const Block block = tiling.block(task);
    const Panel& first = panels[block.channels.first];
    const Panel& last = panels[block.channels.end - 1];
    kernels::Depthwise arguments = {
        .input =
            x.run(block.image * geometry.rows.input * geometry.columns.input) + first.first_channel,
        .weights = panels.weights(first),
        .window_taps = layer.taps,
        .bias = outputs.bias(first.first_channel),
        .channels = last.first_channel + last.channels - first.first_channel,
        .destination = outputs.destination(
            block.image * geometry.rows.output * geometry.columns.output, first.first_channel)};
    rows.for_each(block.rows, [&](const kernels::Span& row_span) {
      if (sliding != nullptr) {
        slide(arguments, row_span, block.columns);
        return;
      }
      columns.for_each(block.columns, [&](const kernels::Span& column_span) {
        arguments.end_column = static_cast<ptrdiff_t>(column_span.count);
        layer.kernels.depthwise(arguments, {row_span, column_span});
      });
    });
  }

  void slide(kernels::Depthwise& arguments, const kernels::Span& row_span, Range range) const {
    const ptrdiff_t start =
        static_cast<ptrdiff_t>(range.first * sliding->stride) - geometry.columns.pad_before;
    arguments.first_column = -start;
    arguments.end_column = static_cast<ptrdiff_t>(geometry.columns.input) - start;
    sliding->run(arguments, {row_span,
                             {.count = range.size(),
                              .input = start * x.stride,
                              .input_step = x.stride,
                              .output = range.first}});
  }
};

void emit(const Layer& layer, const Panels& panels, Emission& steps) {
  const Geometry geometry(layer, steps);
  const Runs x = aligned_input(layer, geometry, steps);
  const Outputs outputs(layer, steps);
  const kernels::SlidingKernel* sliding = find_sliding(layer);
  const Tiling tiling =
      choose_tiling(geometry, panels.size(), layer.op.groups * layer.outputs, steps.workers());
  const Pitches row_pitches = {x.stride * static_cast<ptrdiff_t>(geometry.columns.input),
                               geometry.columns.output, geometry.columns.size};
  steps.add(
      geometry.label(sliding == nullptr ? "depthwise" : "sliding depthwise"), outputs.used_with(x),
      tiling.tasks(), 0,
      DepthwiseStep{layer, panels, sliding, geometry, x, outputs,
                    AxisSpans(geometry.rows, layer.op.transposed, row_pitches),
                    AxisSpans(geometry.columns, layer.op.transposed, {x.stride, 1, 1}), tiling});
}

}  // namespace

Emitter lower_depthwise(const Layer& layer, Compilation& compilation) {
  const PanelLayout layout = {1, layer.op.groups * layer.outputs, layer.taps, layer.kernels.lanes,
                              1};
  return [layer, panels = Panels(layer, layout, compilation)](Emission& steps) {
    emit(layer, panels, steps);
  };
}

}  // namespace idaten::lowering::convolution
