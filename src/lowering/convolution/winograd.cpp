// 3 x 3 convolution by Winograd's minimal filtering. A task takes a block of tiles through both
// transforms and the products between them, so that none of it leaves the worker's cache.
#include <algorithm>

#include "base/error.h"
#include "lowering/convolution/geometry.h"
#include "lowering/convolution/panels.h"

namespace idaten::lowering::convolution {
namespace {

constexpr size_t line_floats = 16;

size_t count_points(const kernels::WinogradKernels& winograd) {
  return (winograd.size + 2) * (winograd.size + 2);
}

// An odd number of cache lines apart, the points of a tile fall in different sets of the cache.
kernels::WinogradMatrices matrices(size_t tiles, size_t channels, size_t lanes) {
  const size_t tile_stride = round_up(channels, lanes);
  return {nullptr, channels, tile_stride,
          (divide_up(tiles * tile_stride, line_floats) | 1) * line_floats};
}

Tiling choose_tiling(const Layer& layer, size_t tiles, size_t points, const Panels& panels,
                     size_t workers) {
  // Every block reads all the weights, so it has enough tiles to hide that.
  constexpr size_t least_tiles = 24;
  constexpr size_t block_bytes = size_t{128} << 10;
  const size_t block = std::max(least_tiles, block_bytes / (points * layer.depth * sizeof(float)));
  size_t blocks = std::max<size_t>((tiles + block / 2) / block, 1);
  if (blocks > workers || panels.size() == 1) {
    blocks = std::min(round_up(blocks, workers), tiles);
  }
  // Parts of a block each transform its input again.
  return {
      {1, 1, tiles, panels.size()}, divide_up(tiles, blocks), divide_up(workers, blocks), false};
}

struct WinogradStep {
  const Layer& layer;
  const Panels& panels;
  const kernels::WinogradKernels& winograd;
  kernels::WinogradTiles all_tiles;
  Runs x;
  Outputs outputs;
  Tiling tiling;

  size_t scratch_bytes() const {
    const size_t tiles = divide_up(tiling.extents.columns, tiling.parts.columns);
    const size_t lanes = layer.kernels.lanes;
    return count_points(winograd) * sizeof(float) *
           (matrices(tiles, layer.depth, lanes).point_stride +
            matrices(tiles, layer.kernels.panel_vectors * lanes, lanes).point_stride);
  }

  void operator()(size_t task, std::byte* scratch) const {
    const Block block = tiling.block(task);
    kernels::WinogradTiles tiles = all_tiles;
    tiles.first = block.columns.first;
    tiles.count = block.columns.size();
    kernels::WinogradMatrices inputs = matrices(tiles.count, layer.depth, layer.kernels.lanes);
    inputs.data = reinterpret_cast<float*>(scratch);
    winograd.transform_input(tiles, x.data(), x.stride, inputs);
    for (size_t index = block.channels.first; index < block.channels.end; ++index) {
      const Panel& panel = panels[index];
      kernels::WinogradMatrices sums = matrices(tiles.count, panel.channels, layer.kernels.lanes);
      sums.data = inputs.data + count_points(winograd) * inputs.point_stride;
      multiply(tiles.count, inputs, panel, sums);
      winograd.transform_output(tiles, sums, outputs.destination(0, panel.first_channel));
    }
  }

  void multiply(size_t tiles, const kernels::WinogradMatrices& inputs, const Panel& panel,
                const kernels::WinogradMatrices& sums) const {
    // The output transform adds the point (1, 1) once to every output, so the bias goes in there.
    const size_t bias_point = winograd.size + 3;
    const size_t floats = layer.depth * sums.tile_stride;
    const kernels::OutputPatch patch = {
        .columns = {.count = tiles, .input_step = static_cast<ptrdiff_t>(inputs.tile_stride)}};
    for (size_t point = 0; point < count_points(winograd); ++point) {
      const float* weights = panels.weights(panel) + point * floats;
      layer.kernels.multiply(
          {.input = inputs.data + point * inputs.point_stride,
           .depth = layer.depth,
           .channel_step = 1,
           .weights = weights,
           .bias = point == bias_point ? outputs.bias(panel.first_channel) : nullptr,
           .channels = point == bias_point ? panel.channels : sums.tile_stride,
           .destination = {sums.data + point * sums.point_stride,
                           static_cast<ptrdiff_t>(sums.tile_stride)},
           .upcoming = weights + floats,
           .upcoming_floats = floats},
          patch);
    }
  }
};

void emit(const Layer& layer, const Panels& panels, const kernels::WinogradKernels& winograd,
          Emission& steps) {
  const Geometry geometry(layer, steps);
  const auto tiled = [&](const ir::PlacedAxis& axis) {
    return kernels::WinogradTiles::Axis{axis.input, axis.output,
                                        static_cast<ptrdiff_t>(axis.pad_before),
                                        divide_up(axis.output, winograd.size)};
  };
  const kernels::WinogradTiles tiles = {tiled(geometry.rows), tiled(geometry.columns)};
  const Runs x = input_pixels(layer, steps);
  const WinogradStep step = {
      layer,
      panels,
      winograd,
      tiles,
      x,
      Outputs(layer, steps),
      choose_tiling(layer, geometry.images * tiles.rows.tiles * tiles.columns.tiles,
                    count_points(winograd), panels, steps.workers())};
  steps.add(geometry.label(formatted("winograd {0}x{0}", winograd.size)), step.outputs.used_with(x),
            step.tiling.tasks(), step.scratch_bytes(), step);
}

}  // namespace

Emitter lower_winograd(const Layer& layer, const kernels::WinogradKernels& winograd,
                       Compilation& compilation) {
  const PanelLayout layout = {1, layer.outputs, layer.depth * count_points(winograd),
                              layer.kernels.lanes, panel_vectors(layer.kernels, layer.depth)};
  return [layer, &winograd, panels = Panels(layer, layout, compilation, &winograd)](
             Emission& steps) { emit(layer, panels, winograd, steps); };
}

}  // namespace idaten::lowering::convolution
