// Dense convolution as a matrix product that reads each window where it lies.
#include <algorithm>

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
  // Weights that stay in the cache can serve small blocks, whose inputs then stay nearer still.
  constexpr size_t resident_bytes = size_t{300} << 10;
  constexpr size_t small_block = 48;
  constexpr size_t large_block = 256;

  const size_t pixels = geometry.output_pixels();
  const size_t phases = layer.op.transposed ? geometry.rows.stride * geometry.columns.stride : 1;
  const auto most_tasks = static_cast<size_t>(geometry.flops / least_flops) + 1;
  const Tiling::Extents extents = {geometry.images, geometry.rows.output, geometry.columns.output,
                                   panels.size()};
  // Workers share out whichever is larger, the weights or the image, and each reads all the other.
  if (panels.size() > 1 && layer.outputs * layer.taps > pixels) {
    const size_t parts = std::min(panels.size(), most_tasks);
    const size_t blocks = std::min(divide_up(workers, parts), most_tasks / parts);
    return {extents, std::min(large_block * phases, divide_up(pixels, blocks)), parts, true};
  }
  // The borders of a block are patches of their own, which need a few rows to fill a tile.
  const size_t band = layer.taps > 1 && geometry.rows.output > 1 ? 4 * geometry.columns.output : 0;
  const size_t wanted = panels.bytes() > resident_bytes ? large_block : small_block;
  const size_t block = std::max({wanted * phases, band, pixels / most_tasks});
  const size_t blocks = std::min(round_up(divide_up(pixels, block), workers), most_tasks);
  return {extents, divide_up(pixels, blocks), 1, false};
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
      multiply(block, panels[index], panels[index + 1 == panels.size() ? 0 : index + 1]);
    }
  }

  void multiply(const Block& block, const Panel& panel, const Panel& next) const {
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
        .upcoming = panels.weights(next)};
    // The next step's weights lie behind this one's.
    size_t upcoming = next.floats;
    if (tiling.by_channels && next.offset == 0) {
      product.upcoming = product.weights + panel.floats;
    } else if (&next == &panel) {
      upcoming = 0;
    }
    const size_t pixels = block.rows.size() * block.columns.size();
    rows.for_each(block.rows, [&](const kernels::Span& row_span) {
      columns.for_each(block.columns, [&](const kernels::Span& column_span) {
        product.upcoming_floats = upcoming * row_span.count * column_span.count / pixels;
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
