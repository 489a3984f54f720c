// Dense convolution as a matrix product that reads each window where it lies.
#include <algorithm>
#include <numeric>

#include "lowering/convolution/geometry.h"
#include "lowering/convolution/panels.h"

namespace idaten::lowering::convolution {
namespace {

// An input whose axes may lie in any order.
struct Image {
  Tensor tensor;
  ptrdiff_t image_step;
  ptrdiff_t channel_step;
  ptrdiff_t row_step;
  ptrdiff_t column_step;
};

bool is_pointwise(const Geometry& geometry) {
  return std::ranges::all_of(std::array{geometry.rows, geometry.columns}, [](const auto& axis) {
    return axis.size == 1 && axis.stride == 1 && axis.pad_before == 0 && axis.input == axis.output;
  });
}

// A pointwise layer sees its whole batch as one row of pixels.
Image flatten(const Layer& layer, Geometry& geometry, Emission& steps) {
  geometry.columns.input = geometry.columns.output = geometry.output_pixels();
  geometry.images = geometry.rows.input = geometry.rows.output = 1;
  const Runs x = input_pixels(layer, steps);
  return {x, 0, 1, 0, x.stride};
}

Image windowed_input(const Layer& layer, Emission& steps) {
  // The few planes of a photograph are as quick to read as they would be to interleave.
  constexpr size_t most_planes = 4;
  const Tensor x = layer.depth <= most_planes ? steps.input(layer.input(ir::Convolution::X))
                                              : input_pixels(layer, steps);
  const size_t axes = layer.op.window.axes.size();
  return {x, x.strides[0], x.strides[1], axes == 2 ? x.strides[2] : 0, x.strides[axes + 1]};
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
  const size_t block = std::max({block_pixels * phases, band, pixels / most_tasks});
  const size_t blocks = most_tasks == 1 ? 1 : round_up(divide_up(pixels, block), workers);
  // With few blocks, their panels give an idle worker something to take over.
  const size_t parts = std::min(divide_up(4 * workers, blocks), divide_up(most_tasks, blocks));
  return {extents, divide_up(pixels, blocks), parts, false};
}

struct DirectStep {
  const Layer& layer;
  const Panels& panels;
  Image x;
  Outputs outputs;
  AxisSpans rows;
  AxisSpans columns;
  Tiling tiling;

  void operator()(size_t task, std::byte* /*scratch*/) const {
    const Block block = tiling.block(task);
    for (size_t index = block.channels.first; index < block.channels.end; ++index) {
      multiply(block, panels[index]);
    }
  }

  void multiply(const Block& block, const Panel& panel) const {
    const auto first_input = static_cast<ptrdiff_t>(panel.group * layer.depth);
    kernels::PanelProduct product = {
        .input = x.tensor.data() + static_cast<ptrdiff_t>(block.image) * x.image_step +
                 first_input * x.channel_step,
        .depth = layer.depth,
        .channel_step = x.channel_step,
        .weights = panels.weights(panel),
        .bias = outputs.bias(panel.first_channel),
        .channels = panel.channels,
        .destination = outputs.destination(
            block.image * tiling.extents.rows * tiling.extents.columns, panel.first_channel),
        // Behind a panel lies the next, or the weights of the next layer.
        .upcoming = panels.weights(panel) + panel.floats};
    const size_t pixels = block.rows.size() * block.columns.size();
    rows.for_each(block.rows, [&](const kernels::Span& row_span) {
      columns.for_each(block.columns, [&](const kernels::Span& column_span) {
        product.upcoming_floats = panel.floats * row_span.count * column_span.count / pixels;
        layer.kernels.multiply(product, {row_span, column_span});
        product.upcoming += product.upcoming_floats;
      });
    });
  }
};

void emit(const Layer& layer, const Panels& panels, Emission& steps) {
  Geometry geometry(layer, steps);
  const bool pointwise = is_pointwise(geometry);
  const Image x = pointwise ? flatten(layer, geometry, steps) : windowed_input(layer, steps);
  const Outputs outputs(layer, steps);
  const bool transposed = layer.op.transposed;
  const Tiling tiling = choose_tiling(layer, geometry, panels, steps.workers());
  steps.add(geometry.label(pointwise    ? "gemm"
                           : transposed ? "transposed gemm"
                                        : "indirect gemm"),
            outputs.used_with(x.tensor), tiling.tasks(), 0,
            DirectStep{layer, panels, x, outputs,
                       AxisSpans(geometry.rows, transposed,
                                 {x.row_step, geometry.columns.output, geometry.columns.size}),
                       AxisSpans(geometry.columns, transposed, {x.column_step, 1, 1}), tiling});
}

}  // namespace

Emitter lower_direct(const Layer& layer, Compilation& compilation) {
  const size_t length = layer.depth * layer.taps;
  const PanelLayout layout = {layer.op.groups, layer.outputs, length, layer.kernels.lanes,
                              panel_vectors(layer.kernels, length)};
  return [layer, panels = Panels(layer, layout, compilation)](Emission& steps) {
    emit(layer, panels, steps);
  };
}

}  // namespace idaten::lowering::convolution
