// Convolution by Winograd's minimal filtering. A task takes a block of tiles through both
// transforms and the products between them, so that none of it leaves the worker's cache.
#include "lowering/convolution/winograd.h"

#include <algorithm>

#include "base/error.h"
#include "lowering/cache_line.h"
#include "lowering/convolution/panels.h"

namespace idaten::lowering::convolution {
namespace {

size_t squared(size_t side) {
  return side * side;
}

// An odd number of cache lines apart, the points of a tile fall in different sets of the cache.
kernels::WinogradMatrices matrices(size_t tiles, size_t channels, size_t lanes,
                                   std::byte* data = nullptr) {
  const size_t tile_stride = round_up(channels, lanes);
  return {reinterpret_cast<float*>(data), channels, tile_stride, lanes,
          (divide_up(tiles * tile_stride, line_floats) | 1) * line_floats};
}

Tiling choose_tiling(const TiledImages& images, size_t tile_bytes, size_t least_tiles,
                     const Panels& panels, size_t workers) {
  constexpr size_t block_bytes = size_t{192} << 10;
  const size_t tiles = images.tiles();
  const size_t block = std::max(least_tiles, block_bytes / tile_bytes);
  size_t blocks = std::max<size_t>((tiles + block / 2) / block, 1);
  if (blocks > workers || panels.size() == 1) {
    blocks = std::min(round_up(blocks, workers), tiles);
  }
  // Parts of a block each transform its input again.
  return {
      {1, 1, tiles, panels.size()}, divide_up(tiles, blocks), divide_up(workers, blocks), false};
}

// Plain weights of 16 bits, which would lose too much if they were stored transformed.
bool is_plain(const Panels& panels) {
  return panels.type() != DType::F32;
}

// Some rows of a panel's transformed weights.
void transform_rows(const kernels::WinogradKernels& winograd, const Panels& panels,
                    const Panel& panel, Range rows, float* to) {
  const size_t floats = panel.floats / squared(winograd.shape.taps);
  for (size_t row = rows.first; row < rows.end; ++row, to += winograd.shape.weights * floats) {
    winograd.transform_weights(panels.stored(panel), panels.type(), floats, row, to);
  }
}

size_t transformed_floats(const kernels::WinogradShape& shape, size_t plain) {
  return plain / squared(shape.taps) * squared(shape.weights);
}

struct WinogradStep {
  const Layer& layer;
  const Panels& panels;
  const kernels::WinogradKernels& winograd;
  TiledImages images;
  Tiling tiling;
  Tensor transformed;  // Optional: what an earlier step made of plain weights.
  // In the scratch.
  size_t terms_offset = 0;
  size_t sums_offset = 0;
  size_t weights_offset = 0;

  size_t lay_out_scratch() {
    const kernels::WinogradShape& shape = winograd.shape;
    const size_t tiles = divide_up(tiling.extents.columns, tiling.parts.columns);
    const size_t lanes = layer.kernels.lanes;
    const size_t width = layer.kernels.panel_vectors * lanes;
    const auto bytes = [&](size_t side, size_t channels) {
      return squared(side) * matrices(tiles, channels, lanes).point_stride * sizeof(float);
    };
    ScratchLayout scratch;
    scratch.add(images.scratch_bytes(tiles, width));
    terms_offset = scratch.add(bytes(shape.terms, layer.depth));
    sums_offset = scratch.add(bytes(shape.points, width));
    const size_t rows =
        is_plain(panels) && transformed.slot == nullptr ? shape.point[0].products : 0;
    weights_offset = scratch.add(rows * shape.weights * layer.depth * width * sizeof(float));
    return scratch.bytes();
  }

  void operator()(size_t task, std::byte* scratch) const {
    const Block block = tiling.block(task);
    const Range tiles = block.columns;
    const size_t lanes = layer.kernels.lanes;
    const auto terms = matrices(tiles.size(), layer.depth, lanes, scratch + terms_offset);
    images.read(tiles, terms, scratch);
    for (size_t index = block.channels.first; index < block.channels.end; ++index) {
      const Panel& panel = panels[index];
      const auto sums = matrices(tiles.size(), panel.channels, lanes, scratch + sums_offset);
      for (size_t row = 0; row < winograd.shape.points; ++row) {
        multiply_row(tiles, row, terms, panel, sums, scratch);
      }
      images.write(tiles, sums, panel.first_channel, scratch);
    }
  }

  // The weights of a row of points.
  const float* weights(const Panel& panel, size_t row, std::byte* scratch) const {
    const kernels::WinogradShape& shape = winograd.shape;
    const size_t first = shape.point[row].first_weight;
    if (!is_plain(panels)) {
      return panels.weights(panel) + first * panel.floats / shape.weights;
    }
    if (transformed.slot != nullptr) {
      return transformed.data() + transformed_floats(shape, panel.offset) +
             first * transformed_floats(shape, panel.floats) / shape.weights;
    }
    auto* const made = reinterpret_cast<float*>(scratch + weights_offset);
    transform_rows(winograd, panels, panel, {first, first + shape.point[row].products}, made);
    return made;
  }

  void multiply_row(Range tiles, size_t row, const kernels::WinogradMatrices& terms,
                    const Panel& panel, const kernels::WinogradMatrices& sums,
                    std::byte* scratch) const {
    const kernels::WinogradShape& shape = winograd.shape;
    const size_t floats = layer.depth * sums.tile_stride;
    // What lies further on is the next point's weights or, if they are plain, the next panel.
    const bool by_panel = is_plain(panels) || shape.points != shape.weights;
    const size_t upcoming_floats = panels.bytes(panel) / sizeof(float) / squared(shape.points);
    const float* const upcoming = by_panel ? panels.behind(panel) : panels.weights(panel) + floats;
    const bool is_image = images.is_one_image(tiles);
    const auto span = [&](const TiledAxis& axis, size_t point, size_t tile_pitch,
                          size_t term_pitch) {
      const Range wanted = is_image ? axis.tiles_of_point(point) : Range{0, 1};
      const auto step = static_cast<ptrdiff_t>(tile_pitch * terms.tile_stride);
      const auto tap_step = static_cast<ptrdiff_t>(term_pitch * terms.point_stride);
      return kernels::Span{
          .count = wanted.size(),
          .taps = shape.point[point].products,
          .input = static_cast<ptrdiff_t>(wanted.first) * step +
                   static_cast<ptrdiff_t>(shape.point[point].first_term) * tap_step,
          .input_step = step,
          .tap_step = tap_step,
          .output = wanted.first * tile_pitch,
          .output_step = tile_pitch,
          .weight_step = static_cast<ptrdiff_t>(term_pitch == 1 ? 1 : shape.weights)};
    };
    kernels::OutputPatch patch = {span(images.rows(), row, images.columns().tiles, shape.terms)};
    kernels::PanelProduct product = {
        .input = terms.data,
        .depth = layer.depth,
        .channel_step = 1,
        .weights = weights(panel, row, scratch),
        .destination = {nullptr, static_cast<ptrdiff_t>(sums.tile_stride)},
        .upcoming_floats = upcoming_floats};
    for (size_t column = 0; column < shape.points; ++column) {
      const size_t point = row * shape.points + column;
      patch.columns = span(images.columns(), column, 1, 1);
      patch.columns.weight = static_cast<ptrdiff_t>(shape.point[column].first_weight);
      if (!is_image) {
        patch.columns.count = tiles.size();
      }
      const bool has_bias = row == bias_point && column == bias_point;
      product.bias = has_bias ? images.outputs().bias(panel.first_channel) : nullptr;
      product.channels = has_bias ? panel.channels : sums.tile_stride;
      product.destination.out = sums.data + point * sums.point_stride;
      product.upcoming = upcoming + point * upcoming_floats;
      if (patch.rows.count != 0 && patch.columns.count != 0) {
        layer.kernels.multiply(product, patch);
      }
    }
  }
};

// Plain weights that many blocks will read are transformed once, if the cache can hold them.
Tensor transform_ahead(const Panels& panels, const kernels::WinogradKernels& winograd,
                       Emission& steps) {
  constexpr size_t cached_bytes = size_t{3} << 20;
  const kernels::WinogradShape& shape = winograd.shape;
  const size_t bytes =
      transformed_floats(shape, panels.bytes() / size_of(panels.type())) * sizeof(float);
  if (bytes > cached_bytes) {
    return {};
  }
  const Tensor all = steps.temporary(bytes);
  steps.add({"winograd weights"}, {&all, 1}, panels.size() * shape.weights, 0,
            [&panels, &winograd, &shape, all](size_t task, std::byte* /*scratch*/) {
              const Panel& panel = panels[task / shape.weights];
              const size_t row = task % shape.weights;
              transform_rows(winograd, panels, panel, {row, row + 1},
                             all.data() + transformed_floats(shape, panel.offset) +
                                 row * transformed_floats(shape, panel.floats) / shape.weights);
            });
  return all;
}

void emit(const Layer& layer, const Panels& panels, const kernels::WinogradKernels& winograd,
          Emission& steps) {
  // Every block reads all the weights, or transforms them, so it has enough tiles to hide that.
  constexpr size_t least_tiles = 24;
  constexpr size_t least_transforming_tiles = 56;
  const kernels::WinogradShape& shape = winograd.shape;
  const TiledImages images(layer, winograd, steps);
  const Tensor transformed = is_plain(panels) && images.tiles() > 2 * least_transforming_tiles
                                 ? transform_ahead(panels, winograd, steps)
                                 : Tensor{};
  const size_t widest = std::max(layer.depth, panels[0].channels);
  WinogradStep step = {
      layer,
      panels,
      winograd,
      images,
      choose_tiling(
          images, squared(shape.terms) * widest * sizeof(float),
          is_plain(panels) && transformed.slot == nullptr ? least_transforming_tiles : least_tiles,
          panels, steps.workers()),
      transformed};
  std::vector<Tensor> used = images.used();
  used.push_back(transformed);
  const size_t scratch_bytes = step.lay_out_scratch();
  steps.add(images.label(formatted("{}winograd {}x{}",
                                   layer.in_phases    ? "polyphase "
                                   : shape.stride > 1 ? "strided "
                                                      : "",
                                   shape.size, shape.size)),
            used, step.tiling.tasks(), scratch_bytes, step);
}

}  // namespace

Emitter lower_winograd(const Layer& layer, const kernels::WinogradKernels& winograd,
                       Compilation& compilation) {
  const DType type = packed_type(layer, compilation);
  const bool plain = type != DType::F32;
  const PanelLayout layout = {
      1,
      layer.outputs,
      layer.depth * (plain ? layer.taps : squared(winograd.shape.weights)),
      layer.kernels.lanes,
      panel_vectors(layer.kernels, layer.depth * (plain ? winograd.shape.weights : 1)),
      type};
  return
      [layer, &winograd, panels = Panels(layer, layout, compilation, plain ? nullptr : &winograd)](
          Emission& steps) { emit(layer, panels, winograd, steps); };
}

}  // namespace idaten::lowering::convolution
