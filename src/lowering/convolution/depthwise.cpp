#include "lowering/convolution/depthwise.h"

#include <algorithm>
#include <cstdint>

#include "lowering/cache_line.h"

namespace idaten::lowering::convolution {
namespace {

template <typename Element>
void add_repetition(const Layer& layer, size_t pixels, const Runs& x, const Runs& repeated,
                    Emission& steps) {
  const auto body = [&layer, x, repeated](size_t first, size_t count) {
    for (size_t pixel = first; pixel < first + count; ++pixel) {
      Element* to = repeated.run<Element>(pixel);
      for (const Element value : std::span(x.run<Element>(pixel), layer.op.groups)) {
        to = std::fill_n(to, layer.outputs, value);
      }
    }
  };
  steps.add_by_rows({"repeat channels"}, std::array<Tensor, 2>{x, repeated}, pixels,
                    repeated.stride, body);
}

// With a multiplier, each input channel is repeated so that it lines up with its outputs.
InputImage aligned_input(const Layer& layer, const Geometry& geometry, Emission& steps) {
  if (!is_depthwise(layer) || layer.outputs == 1) {
    return input_image(layer, geometry, steps, DType::F32, !is_depthwise(layer));
  }
  const Runs x = input_pixels(layer, steps);
  const DType type = steps.type(layer.input(ir::Convolution::X)).dtype;
  const size_t channels = layer.op.groups * layer.outputs;
  const size_t pixels = geometry.images * geometry.rows.input * geometry.columns.input;
  const Runs repeated = {steps.temporary(checked_multiply(pixels, channels * size_of(type))),
                         static_cast<ptrdiff_t>(channels)};
  (type == DType::F32 ? add_repetition<float> : add_repetition<uint16_t>)(layer, pixels, x,
                                                                          repeated, steps);
  const ptrdiff_t row = repeated.stride * static_cast<ptrdiff_t>(geometry.columns.input);
  const ImageSteps places = {row * static_cast<ptrdiff_t>(geometry.rows.input), 1, row,
                             repeated.stride};
  return readable_image({repeated, type, places, geometry.columns.input, channels}, geometry,
                        DType::F32, steps);
}

Tiling choose_tiling(const Geometry& geometry, size_t vectors, size_t channels, size_t workers) {
  constexpr size_t least_floats = size_t{4} << 10;
  constexpr size_t band_floats = size_t{64} << 10;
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
  InputImage x;
  Outputs outputs;
  AxisSpans rows;
  AxisSpans columns;
  Tiling tiling;
  size_t outputs_offset = 0;  // In the scratch.

  size_t lay_out_scratch() {
    const size_t height = divide_up(geometry.rows.output, tiling.parts.rows);
    const size_t width = divide_up(geometry.columns.output, tiling.parts.columns);
    ScratchLayout scratch;
    scratch.add(x.scratch_bytes(most_inputs(geometry.rows, layer.op.transposed, height),
                                most_inputs(geometry.columns, layer.op.transposed, width)));
    outputs_offset = scratch.add(outputs.scratch_bytes(height, width, geometry.columns.output,
                                                       layer.op.groups * layer.outputs));
    return scratch.bytes();
  }

  void operator()(size_t task, std::byte* scratch) const {
    Block block = tiling.block(task);
    const Panel& first = panels[block.channels.first];
    const Panel& last = panels[block.channels.end - 1];
    block.channels = {first.first_channel, last.first_channel + last.channels};
    const Block inputs = {block.image, inputs_of(geometry.rows, layer.op.transposed, block.rows),
                          inputs_of(geometry.columns, layer.op.transposed, block.columns),
                          is_depthwise(layer) ? block.channels : Range{0, layer.depth}};
    const float* image = x.read(inputs, scratch) + inputs.channels.first;
    const float* bias = outputs.bias(first.first_channel);
    const kernels::Destination to = outputs.open(geometry, block, scratch + outputs_offset);
    if (sliding != nullptr) {
      if (!is_depthwise(layer)) {
        fetch_photograph({image, x.steps()}, inputs);
      }
      // Each row of a strip is a stream in memory, and the hardware follows only so many.
      constexpr size_t band_floats = size_t{128} << 10;
      const size_t rows_at_once = geometry.rows.input * std::abs(x.steps().row) > band_floats
                                      ? 4 / sliding->stride
                                      : block.rows.size();
      for (Block part = block; part.rows.first < block.rows.end; part.rows.first += rows_at_once) {
        part.rows.end = std::min(part.rows.first + rows_at_once, block.rows.end);
        const size_t corner = part.rows.first * geometry.columns.output + part.columns.first;
        sliding->run(sliding_arguments(layer, geometry, panels, part, {image, x.steps()}, bias,
                                       advanced(to, corner)));
      }
    } else {
      const kernels::Depthwise arguments = {image, panels.weights(first), layer.taps,
                                            bias,  block.channels.size(), to};
      rows.for_each(block.rows, [&](const kernels::Span& row_span) {
        columns.for_each(block.columns, [&](const kernels::Span& column_span) {
          layer.kernels.depthwise(arguments, {row_span, column_span});
        });
      });
    }
    outputs.close(geometry, block, scratch + outputs_offset);
  }
};

void emit_depthwise(const Layer& layer, const Panels& panels, Emission& steps) {
  const Geometry geometry(layer, steps);
  const InputImage x = aligned_input(layer, geometry, steps);
  const bool transposed = layer.op.transposed;
  DepthwiseStep step = {
      layer,
      panels,
      find_sliding(layer),
      geometry,
      x,
      Outputs(layer, steps),
      AxisSpans(geometry.rows, transposed,
                {x.steps().row, geometry.columns.output, geometry.columns.size}),
      AxisSpans(geometry.columns, transposed, {x.steps().column, 1, 1}),
      choose_tiling(geometry, panels.size(), layer.op.groups * layer.outputs, steps.workers())};
  const size_t scratch_bytes = step.lay_out_scratch();
  const char* name = step.sliding == nullptr ? "depthwise"
                     : is_depthwise(layer)   ? "sliding depthwise"
                                             : "sliding dense";
  steps.add(geometry.label(name), step.outputs.used_with(x.tensor()), step.tiling.tasks(),
            scratch_bytes, step);
}

kernels::SlidingAxis sliding_axis(const ir::PlacedAxis& axis, Range outputs, ptrdiff_t step) {
  const ptrdiff_t start = static_cast<ptrdiff_t>(outputs.first * axis.stride) - axis.pad_before;
  return {outputs.size(), step, -start, static_cast<ptrdiff_t>(axis.input) - start};
}

}  // namespace

const kernels::SlidingKernel* find_sliding(const Layer& layer) {
  constexpr size_t most_colours = 4;
  const std::vector<ir::WindowAxis>& axes = layer.op.window.axes;
  const bool is_dense = !is_depthwise(layer);
  if (layer.op.transposed || axes.front().dilation != 1 || axes.back().dilation != 1 ||
      axes.front().size > axes.back().size) {
    return nullptr;
  }
  // The plain product is as quick for a dense layer whose tiles could not have two rows.
  if (is_dense && (layer.op.groups != 1 || layer.depth > most_colours || axes.size() != 2 ||
                   axes[0].size != axes[1].size || axes[0].stride != axes[1].stride)) {
    return nullptr;
  }
  for (const kernels::SlidingKernel& kernel : layer.kernels.sliding) {
    if (kernel.run != nullptr && kernel.is_dense == is_dense && kernel.width == axes.back().size &&
        kernel.stride == axes.back().stride) {
      return &kernel;
    }
  }
  return nullptr;
}

Panels sliding_panels(const Layer& layer, Compilation& compilation) {
  const PanelLayout layout = {.groups = 1,
                              .outputs = layer.op.groups * layer.outputs,
                              .length = layer.depth * layer.taps,
                              .lanes = layer.kernels.lanes,
                              .most_vectors = 1,
                              .taps_last = true};
  return {layer, layout, compilation};
}

kernels::SlidingLayer sliding_arguments(const Layer& layer, const Geometry& geometry,
                                        const Panels& panels, const Block& block,
                                        const SlidingInput& x, const float* bias,
                                        const kernels::Destination& to) {
  const kernels::SlidingAxis rows = sliding_axis(geometry.rows, block.rows, x.steps.row);
  const kernels::SlidingAxis columns =
      sliding_axis(geometry.columns, block.columns, x.steps.column);
  const auto ring = static_cast<ptrdiff_t>(x.ring);
  const ptrdiff_t top = ring == 0 ? -rows.first : (ring - rows.first) % ring;
  return {.input = x.image - columns.first * columns.step,
          .top = top * rows.step,
          .ring = ring == 0 ? PTRDIFF_MAX : ring * rows.step,
          .rows = rows,
          .columns = columns,
          .height = geometry.rows.size,
          .row_stride = geometry.rows.stride,
          .depth = layer.depth,
          .channel_step = x.steps.channel,
          .weights = panels.weights(panels[0]) + block.channels.first * layer.depth * layer.taps,
          .bias = bias,
          .channels = block.channels.size(),
          .destination = to,
          .output_width = geometry.columns.output};
}

void fetch_photograph(const SlidingInput& x, const Block& block) {
  const ImageSteps& steps = x.steps;
  const size_t planes = steps.column == 1 ? block.channels.size() : 1;
  if (steps.column * planes != block.channels.size()) {
    return;
  }
  for (size_t plane = 0; plane < planes; ++plane) {
    for (size_t row = block.rows.first; row < block.rows.end; ++row) {
      const float* start = x.image + static_cast<ptrdiff_t>(plane) * steps.channel +
                           static_cast<ptrdiff_t>(row) * steps.row;
      for (size_t index = block.columns.first * steps.column;
           index < block.columns.end * steps.column; index += line_floats) {
        __builtin_prefetch(start + index);
        // Or g++ takes the function for one without effects, and drops its calls.
        asm volatile("");
      }
    }
  }
}

Emitter lower_depthwise(const Layer& layer, Compilation& compilation) {
  return [layer, panels = sliding_panels(layer, compilation)](Emission& steps) {
    emit_depthwise(layer, panels, steps);
  };
}

}  // namespace idaten::lowering::convolution
