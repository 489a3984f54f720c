// Dense convolution as a matrix product that reads each window where it lies.
#include <algorithm>
#include <numeric>
#include <optional>

#include "lowering/convolution/geometry.h"
#include "lowering/convolution/neighbours.h"
#include "lowering/convolution/panels.h"

namespace idaten::lowering::convolution {
namespace {

// A pointwise layer sees its whole batch as one row of pixels.
void flatten(Geometry& geometry) {
  geometry.columns.input = geometry.columns.output = geometry.output_pixels();
  geometry.images = geometry.rows.input = geometry.rows.output = 1;
}

Tiling choose_tiling(const Layer& layer, const Geometry& geometry, const Panels& panels,
                     size_t workers) {
  constexpr double least_flops = 250e3;
  // Enough to hide the reading of a panel, and few enough that their inputs stay in the cache.
  constexpr size_t block_pixels = 200;
  // Weights beyond this size probably come from memory, so a worker needs more pixels for them.
  constexpr size_t cached_bytes = size_t{3} << 19;

  const size_t pixels = geometry.output_pixels();
  const size_t phases =
      layer.op.transposed ? std::min(geometry.rows.stride * geometry.columns.stride, pixels) : 1;
  const size_t most_tasks = static_cast<size_t>(std::min(geometry.flops / least_flops, 1e5)) + 1;
  const Tiling::Extents extents = {geometry.images, geometry.rows.output, geometry.columns.output,
                                   panels.size()};
  const bool heavy = panels.bytes() > cached_bytes;
  if (panels.size() > 1 && too_small_to_share(pixels / phases / (heavy ? 3 : 1), workers)) {
    const size_t parts = std::min(panels.size(), most_tasks);
    // A few panels are cut as well, so that the workers get equal shares.
    const bool uneven = parts < most_tasks && parts < 4 * workers;
    const size_t block = divide_up(pixels, uneven ? workers / std::gcd(workers, parts) : 1);
    return {extents, std::min(block, block_pixels * phases), parts, true};
  }
  // The borders of a block are patches of their own, which need a few rows to fill a tile.
  const size_t band = layer.taps > 1 && geometry.rows.output > 1 ? 4 * geometry.columns.output : 0;
  return tile_by_pixels(extents, std::max(block_pixels * phases, band), most_tasks, workers);
}

// Empty for a layer that fills enough of a panel. Chains share a pointwise layer's panels.
std::optional<kernels::NarrowLayout> narrow_layout(const Layer& layer) {
  if (layer.kernels.multiply_narrow == nullptr || is_pointwise(layer.op)) {
    return std::nullopt;
  }
  if (shares_vectors(layer)) {
    return kernels::NarrowLayout::Groups;
  }
  // In multiplications for a pixel. Each dot product ends with a sum of its lanes.
  const size_t lanes = layer.kernels.lanes;
  const size_t dots = layer.outputs * (2 * layer.taps * divide_up(layer.depth, lanes) + 8);
  return layer.outputs <= lanes / 4 && dots < layer.taps * layer.depth
             ? std::optional(kernels::NarrowLayout::Dots)
             : std::nullopt;
}

// The kernel multiplies floats, or the bits of f16.
template <typename Scalar>
struct DirectStep {
  static constexpr bool in_halves = !std::is_same_v<Scalar, float>;

  const Layer& layer;
  const Panels& panels;
  Geometry geometry;
  InputImage x;
  Outputs outputs;
  AxisSpans rows;
  AxisSpans columns;
  Tiling tiling;
  std::optional<kernels::NarrowLayout> narrow;
  // In the scratch.
  size_t outputs_offset = 0;
  size_t weights_offset = 0;

  size_t lay_out_scratch() {
    const size_t height = divide_up(geometry.rows.output, tiling.parts.rows);
    const size_t width = divide_up(geometry.columns.output, tiling.parts.columns);
    const bool transposed = layer.op.transposed;
    // A group's last panel is its widest.
    const size_t floats = panels[panels.size() - 1].floats;
    ScratchLayout scratch;
    scratch.add(x.scratch_bytes(most_inputs(geometry.rows, transposed, height),
                                most_inputs(geometry.columns, transposed, width)));
    outputs_offset = scratch.add(outputs.scratch_bytes(height, width, geometry.columns.output,
                                                       floats / (layer.depth * layer.taps)));
    weights_offset =
        scratch.add(in_halves || panels.type() == DType::F32 ? 0 : floats * sizeof(float));
    return scratch.bytes();
  }

  Range input_channels(const Panel& panel) const {
    return narrow == kernels::NarrowLayout::Groups
               ? Range{panel.first_channel, panel.first_channel + panel.channels}
               : Range{panel.group * layer.depth, (panel.group + 1) * layer.depth};
  }

  void operator()(size_t task, std::byte* scratch) const {
    const Block block = tiling.block(task);
    const bool transposed = layer.op.transposed;
    const Block inputs = {block.image,
                          inputs_of(geometry.rows, transposed, block.rows),
                          inputs_of(geometry.columns, transposed, block.columns),
                          {input_channels(panels[block.channels.first]).first,
                           input_channels(panels[block.channels.end - 1]).end}};
    const auto* image = x.read<Scalar>(inputs, scratch);
    for (size_t index = block.channels.first; index < block.channels.end; ++index) {
      multiply(block, image, panels[index], scratch);
    }
  }

  void run_kernel(const kernels::PanelProductOf<Scalar>& product,
                  const kernels::OutputPatch& patch) const {
    if constexpr (in_halves) {
      layer.kernels.halves.multiply(product, patch);
    } else if (narrow) {
      layer.kernels.multiply_narrow(product, patch, *narrow);
    } else if (is_pointwise(layer.op)) {
      panels.pointwise_kernel(layer)(product, patch);
    } else {
      layer.kernels.multiply(product, patch);
    }
  }

  void multiply(Block block, const Scalar* image, const Panel& panel, std::byte* scratch) const {
    block.channels = {panel.first_channel, panel.first_channel + panel.channels};
    kernels::PanelProductOf<Scalar> product = {
        .input = image + static_cast<ptrdiff_t>(input_channels(panel).first) * x.steps().channel,
        .depth = layer.depth,
        .channel_step = x.steps().channel,
        .bias = outputs.bias(panel.first_channel),
        .channels = panel.channels,
        .destination = outputs.open(geometry, block, scratch + outputs_offset),
        .upcoming = panels.behind(panel)};
    if constexpr (in_halves) {
      product.weights = reinterpret_cast<const Scalar*>(panels.stored(panel));
    } else {
      product.weights = panels.widened(panel, {0, panel.floats}, scratch + weights_offset);
    }
    const size_t pixels = block.rows.size() * block.columns.size();
    const size_t upcoming_floats = panels.bytes(panel) / sizeof(float);
    rows.for_each(block.rows, [&](const kernels::Span& row_span) {
      columns.for_each(block.columns, [&](const kernels::Span& column_span) {
        product.upcoming_floats = upcoming_floats * row_span.count * column_span.count / pixels;
        run_kernel(product, {row_span, column_span});
        product.upcoming += product.upcoming_floats;
      });
    });
    outputs.close(geometry, block, scratch + outputs_offset);
  }
};

// A fully connected layer is given lines, on which a norm may have left its work.
InputImage finished_lines(const Layer& layer, size_t rows, Emission& steps) {
  const Lines lines = steps.input_lines(layer.input(ir::Convolution::X));
  Runs x = lines.source;
  if (!lines.stages.empty() || lines.lines_per_run != 1) {
    x = {steps.temporary(checked_multiply(rows, layer.depth * sizeof(float))),
         static_cast<ptrdiff_t>(layer.depth)};
    steps.add_by_rows(
        {"finish rows"}, lines.used(std::array<Tensor, 1>{x}), rows, layer.depth,
        [=](size_t first, size_t count) { lines.compute(first, count, x.run(first)); });
  }
  return {{x, DType::F32, {0, 1, 0, x.stride}, rows, layer.depth}, DType::F16, steps.isa()};
}

template <typename Scalar>
void emit(const Layer& layer, const Panels& panels, Emission& steps) {
  constexpr bool in_halves = DirectStep<Scalar>::in_halves;
  Geometry geometry(layer, steps);
  const bool pointwise = keeps_pixels(geometry.rows, geometry.columns);
  if (pointwise) {
    flatten(geometry);
  }
  const auto narrow = in_halves ? std::nullopt : narrow_layout(layer);
  const InputImage x =
      layer.op.window.axes.empty()
          ? finished_lines(layer, geometry.columns.input, steps)
          : input_image(layer, geometry, steps, in_halves ? DType::F16 : DType::F32,
                        !pointwise && !narrow);
  const bool transposed = layer.op.transposed;
  DirectStep<Scalar> step = {
      layer,
      panels,
      geometry,
      x,
      Outputs(layer, steps),
      AxisSpans(geometry.rows, transposed,
                {x.steps().row, geometry.columns.output, geometry.columns.size}),
      AxisSpans(geometry.columns, transposed, {x.steps().column, 1, 1}),
      choose_tiling(layer, geometry, panels, steps.workers()),
      narrow};
  const size_t scratch_bytes = step.lay_out_scratch();
  const std::string name = narrow == kernels::NarrowLayout::Dots ? "dot products"
                           : narrow                              ? "grouped gemm"
                           : pointwise                           ? "gemm"
                           : transposed                          ? "transposed gemm"
                                                                 : "indirect gemm";
  steps.add(geometry.label(in_halves ? "f16 " + name : name), step.outputs.used_with(x.tensor()),
            step.tiling.tasks(), scratch_bytes, step);
}

}  // namespace

Panels direct_panels(const Layer& layer, Compilation& compilation) {
  const size_t length = layer.depth * layer.taps;
  const std::optional<kernels::NarrowLayout> narrow = narrow_layout(layer);
  if (narrow == kernels::NarrowLayout::Dots) {
    return {layer,
            {.groups = layer.op.groups,
             .outputs = layer.outputs,
             .length = length,
             .lanes = 1,
             .most_vectors = layer.outputs,
             .for_dots = true},
            compilation};
  }
  if (narrow) {
    return {layer,
            {1, layer.op.groups * layer.outputs, length, layer.kernels.lanes, 1,
             packed_type(layer, compilation)},
            compilation};
  }
  // A narrow layer would leave half a vector empty, or have a broadcast for every product.
  const size_t half = layer.kernels.lanes / 2;
  const size_t halves = divide_up(layer.outputs, half);
  if (layer.kernels.multiply_pairs != nullptr && is_pointwise(layer.op) && halves <= 5 &&
      halves != 4 && layer.depth % 2 == 0 && layer.depth != 0) {
    return {layer,
            {.groups = 1,
             .outputs = layer.outputs,
             .length = length,
             .lanes = half,
             .most_vectors = halves,
             .in_pairs = true},
            compilation};
  }
  const PanelLayout layout = {layer.op.groups,
                              layer.outputs,
                              length,
                              layer.kernels.lanes,
                              panel_vectors(layer.kernels, length),
                              packed_type(layer, compilation)};
  return {layer, layout, compilation};
}

Emitter lower_direct(const Layer& layer, Compilation& compilation) {
  return [layer, panels = direct_panels(layer, compilation)](Emission& steps) {
    emit<float>(layer, panels, steps);
  };
}

Emitter lower_in_halves(const Layer& layer, Compilation& compilation) {
  const kernels::HalfProductKernel& kernel = layer.kernels.halves;
  const size_t length = layer.depth * layer.taps;
  const PanelLayout layout = {layer.op.groups,
                              layer.outputs,
                              length,
                              kernel.lanes,
                              std::min(kernel.panel_vectors, panel_vectors(layer.kernels, length)),
                              DType::F16};
  return [layer, panels = Panels(layer, layout, compilation)](Emission& steps) {
    emit<uint16_t>(layer, panels, steps);
  };
}

}  // namespace idaten::lowering::convolution
