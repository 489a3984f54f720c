// Integer 3x3 convolutions by Winograd's F(4x4), where that is exact and saves time.
#include <algorithm>
#include <cstdlib>

#include "lowering/integer_layers/outputs.h"
#include "lowering/integer_layers/staging.h"

namespace idaten::lowering::integer_layers {
namespace {

constexpr size_t taps = 9;
constexpr size_t size = kernels::IntegerWinogradKernels::size;
constexpr size_t side = size + 2;

struct Panel {
  size_t first_channel;
  size_t channels;
  size_t width;  // In whole vectors.
  size_t offset;
};

struct Panels {
  Panels(const kernels::IntegerLayerKernels& kernels, const Shape& weight)
      : outputs(weight[0]), depth(weight[1]) {
    for (const Range part : split_into_panels(outputs, kernels)) {
      const size_t width = part.size();
      all.push_back({part.first, std::min(width, outputs - part.first), width, bytes});
      bytes = checked_add(bytes,
                          width * kernels::channel_header_bytes + side * side * point_bytes(width));
    }
  }

  size_t point_bytes(size_t width) const { return round_up(depth, 2) * width * sizeof(int16_t); }

  size_t outputs;
  size_t depth;
  std::vector<Panel> all;
  size_t bytes = 0;
  const Packed* packed = nullptr;
};

// Whether every transformed weight fits 16 bits, and every sum with signed codes 26.
bool is_exact(const ConstantWeights& weights) {
  constexpr int most_weight = INT16_MAX / (12 * 12);
  constexpr int64_t most_total = (1 << 25) / -INT8_MIN - 1;
  const WeightCodes codes = weights.codes;
  const size_t length = weights.shape().elements(1);
  for (size_t channel = 0; channel < weights.shape()[0]; ++channel) {
    const int zero = codes.zero(channel);
    int largest = 0;
    int64_t total = 0;
    for (size_t index = channel * length; index < (channel + 1) * length; ++index) {
      const int magnitude = std::abs(codes.at(index) - zero);
      largest = std::max(largest, magnitude);
      total += magnitude;
    }
    if (largest > most_weight || total > most_total) {
      return false;
    }
  }
  return true;
}

Panels reserve_panels(const Layer& layer, const ConstantWeights& weights,
                      Compilation& compilation) {
  Panels panels(layer.kernels, weights.shape());
  const auto fill = [=, &kernels = layer.kernels](size_t task, std::byte* packed,
                                                  std::byte* scratch) {
    const Panel& panel = panels.all[task];
    const size_t bytes = panels.point_bytes(panel.width);
    const size_t words = bytes / sizeof(int16_t);
    auto* const gathered = reinterpret_cast<int16_t*>(scratch);
    std::fill_n(gathered, taps * words, 0);
    for (size_t lane = 0; lane < panel.channels; ++lane) {
      const size_t channel = panel.first_channel + lane;
      const int zero = weights.codes.zero(channel);
      int32_t sum = 0;
      for (size_t input = 0; input < panels.depth; ++input) {
        int16_t* const to = gathered + (input / 2 * panel.width + lane) * 2 + input % 2;
        for (size_t tap = 0; tap < taps; ++tap) {
          const size_t index = (channel * panels.depth + input) * taps + tap;
          to[tap * words] = static_cast<int16_t>(weights.codes.at(index) - zero);
          sum += to[tap * words];
        }
      }
      reinterpret_cast<int32_t*>(packed + panel.offset)[lane] = sum;
    }
    kernels.winograd.transform_weights(
        scratch, bytes, packed + panel.offset + panel.width * kernels::channel_header_bytes);
  };
  const size_t widest = layer.kernels.panel_vectors * layer.kernels.lanes;
  compilation.taken_inputs.insert({Role::Weight, Role::WeightZero});
  panels.packed = &compilation.constants.reserve(
      layer.input(Role::Weight), formatted("integer winograd {} {}", widest, weights.form),
      {panels.bytes, panels.all.size(), taps * panels.point_bytes(widest), fill});
  return panels;
}

// Tiles are counted row by row through the batch, as if they were one long row.
Tiling choose_tiling(size_t tiles, const Panels& panels, size_t workers) {
  constexpr size_t cached_bytes = size_t{512} << 10;
  // Weights that do not stay in the cache need more tiles to repay their reading.
  const size_t block = panels.bytes > cached_bytes ? 30 : 12;
  const Tiling::Extents extents = {1, 1, tiles, panels.all.size()};
  if (2 * tiles < workers * (block + 6)) {
    return {extents, block, panels.all.size(), true};
  }
  return {extents, divide_up(tiles, round_up(divide_up(tiles, block), workers)), 1, false};
}

struct WinogradStep {
  const kernels::IntegerWinogradKernels& kernels;
  const Panels& panels;
  Geometry geometry;
  Image x;
  Outputs outputs;
  Tiling tiling;
  Staging staging;

  size_t across() const { return divide_up(geometry.columns.output, size); }
  size_t down() const { return divide_up(geometry.rows.output, size); }
  size_t tile_step() const { return round_up(panels.depth * sizeof(int16_t), cache_line); }
  // An odd number of lines spreads the points over the cache's sets.
  size_t point_step() const { return (most_columns(tiling) * tile_step()) | cache_line; }
  size_t sums_offset() const { return cache_line + side * side * point_step(); }
  size_t scratch_bytes() const {
    return sums_offset() + std::max(staging.bytes(), most_columns(tiling) * kernels.tile_bytes);
  }

  // Calls body(image, row, columns, index) for the part of each row that is among the tiles.
  template <typename Body>
  void for_each_row(Range tiles, const Body& body) const {
    for (size_t tile = tiles.first; tile < tiles.end;) {
      const size_t row = tile / across();
      const size_t first = tile % across();
      const Range columns = {first, std::min(across(), first + tiles.end - tile)};
      body(row / down(), row % down(), columns, tile - tiles.first);
      tile += columns.size();
    }
  }

  void operator()(size_t task, std::byte* scratch) const {
    const Block block = tiling.block(task);
    const kernels::IntegerWinogradPoints points = {scratch + cache_line, block.columns.size(),
                                                   panels.depth, tile_step(), point_step()};
    std::byte* const sums = scratch + sums_offset();
    if (takes_new(scratch, {block.columns.first})) {
      for_each_row(block.columns, [&](size_t image, size_t row, Range columns, size_t index) {
        staging.copy(x, static_cast<ptrdiff_t>(image) * x.image_step, {row, row + 1}, columns,
                     outputs.x_zero(image), sums);
        kernels::IntegerWinogradPoints part = points;
        part.data += index * points.tile_step;
        part.tiles = columns.size();
        kernels.transform_input(sums, staging.row_pitch(), part);
      });
    }
    for (size_t index = block.channels.first; index < block.channels.end; ++index) {
      const Panel& panel = panels.all[index];
      kernels.multiply(points, panels.packed->data + panel.offset, panel.channels, sums);
      store(block.columns, panel, sums);
    }
  }

  void store(Range tiles, const Panel& panel, const std::byte* sums) const {
    const size_t height = geometry.rows.output;
    const size_t width = geometry.columns.output;
    for_each_row(tiles, [&](size_t image, size_t row, Range columns, size_t index) {
      const kernels::IntegerDestination to =
          outputs.destination((image * height + row * size) * width, panel.first_channel, image);
      for (size_t column = columns.first; column < columns.end; ++column, ++index) {
        kernels.transform_output(
            {sums + index * kernels.tile_bytes, panels.packed->data + panel.offset, panel.channels,
             column * size, width, std::min(size, height - row * size),
             std::min(size, width - column * size)},
            to);
      }
    });
  }
};

void emit(const Layer& layer, const Panels& panels, Emission& steps) {
  const Geometry geometry = Geometry::of(layer, steps);
  const Image x = Image::of(layer, steps);
  const Outputs outputs(layer, steps, true);
  const size_t tiles = geometry.images * divide_up(geometry.rows.output, size) *
                       divide_up(geometry.columns.output, size);
  const Tiling tiling = choose_tiling(tiles, panels, steps.workers());
  const auto reach = [](const ir::PlacedAxis& axis) {
    return Reach{static_cast<ptrdiff_t>(-axis.pad_before), size, 1, side, axis.input};
  };
  const WinogradStep step = {layer.kernels.winograd,
                             panels,
                             geometry,
                             x,
                             outputs,
                             tiling,
                             Staging(layer, steps, {panels.depth, 1, true, false},
                                     reach(geometry.rows), reach(geometry.columns), tiling)};
  const double operations = 2 * static_cast<double>(geometry.output_pixels()) *
                            static_cast<double>(panels.outputs * panels.depth * taps);
  steps.add({"integer winograd", operations}, outputs.used_with({x.tensor}), tiling.tasks(),
            step.scratch_bytes(), step);
}

}  // namespace

bool suits_winograd(const Layer& layer, const ConstantWeights& weights, const Shape& result) {
  const auto is_plain_3 = [](const ir::WindowAxis& axis) {
    return axis.size == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  const ir::Convolution& op = *layer.convolution;
  if (op.transposed || op.groups != 1 || op.window.axes.size() != 2 ||
      !std::ranges::all_of(op.window.axes, is_plain_3)) {
    return false;
  }
  // It multiplies a quarter as often, but in words, and its weights are eight times the size. Where
  // bytes multiply twice as fast as words, it needs more channels and more pixels to pay.
  const size_t handicap = layer.kernels.step_depth / 2;
  const bool is_declared = result.is_ranked() && result[2] != dynamic && result[3] != dynamic;
  return std::min(weights.shape()[0], weights.shape()[1]) >= 16 * handicap &&
         (!is_declared || (result[2] / size) * (result[3] / size) >= 9 * handicap) &&
         is_exact(weights);
}

Emitter lower_winograd(const Layer& layer, const ConstantWeights& weights,
                       Compilation& compilation) {
  return [layer, panels = reserve_panels(layer, weights, compilation)](Emission& steps) {
    emit(layer, panels, steps);
  };
}

}  // namespace idaten::lowering::integer_layers
