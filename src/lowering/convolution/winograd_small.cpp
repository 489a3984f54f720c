// F(4 x 4, 3 x 3) on images of four tiles, with weights that stay plain.
#include <algorithm>
#include <numeric>

#include "lowering/convolution/panels.h"
#include "lowering/convolution/winograd.h"

namespace idaten::lowering::convolution {
namespace {

constexpr size_t image_tiles = 4;
constexpr size_t tile_side = 6;
constexpr size_t tile_points = tile_side * tile_side;
// The kernel passes over these input channels' weights six times, so they must stay in the L1
// cache.
constexpr size_t chunk_depth = 48;

struct SmallImageStep {
  const Layer& layer;
  const Panels& panels;
  TiledImages images;
  size_t parts;
  // In the scratch.
  size_t terms_offset;
  size_t sums_offset;
  size_t weights_offset;

  kernels::WinogradMatrices matrices(std::byte* data, size_t channels) const {
    const size_t lanes = layer.kernels.lanes;
    return {reinterpret_cast<float*>(data), channels, lanes, tile_points * image_tiles * lanes,
            image_tiles * lanes};
  }

  void operator()(size_t task, std::byte* scratch) const {
    const Range image = {task / parts * image_tiles, (task / parts + 1) * image_tiles};
    const kernels::WinogradMatrices terms = matrices(scratch + terms_offset, layer.depth);
    images.read(image, terms, scratch);
    const Range range = share(panels.size(), task % parts, parts);
    for (size_t index = range.first; index < range.end; ++index) {
      const Panel& panel = panels[index];
      const kernels::WinogradMatrices sums = matrices(scratch + sums_offset, panel.channels);
      std::fill_n(sums.data, sums.vector_stride, 0.0F);
      if (const float* bias = images.outputs().bias(panel.first_channel)) {
        for (size_t tile = 0; tile < image_tiles; ++tile) {
          std::copy_n(bias, panel.channels,
                      sums.data + bias_point * (tile_side + 1) * sums.point_stride +
                          tile * sums.tile_stride);
        }
      }
      multiply(terms.data, panel, sums.data, scratch + weights_offset);
      images.write(image, sums, panel.first_channel, scratch);
    }
  }

  void multiply(const float* terms, const Panel& panel, float* sums, std::byte* scratch) const {
    const size_t floats = layer.taps * layer.kernels.lanes;
    const size_t bytes = floats * size_of(panels.type());
    for (size_t first = 0; first < layer.depth; first += chunk_depth) {
      const size_t depth = std::min(chunk_depth, layer.depth - first);
      layer.kernels.multiply_small_image(
          {.terms = terms + first * tile_points * image_tiles,
           .depth = depth,
           .weights = panels.widened(panel, {first * floats, (first + depth) * floats}, scratch),
           .sums = sums,
           .trimmed = images.rows().is_cut && images.columns().is_cut,
           .upcoming = panels.stored(panel) + (first + chunk_depth) * bytes,
           .upcoming_step = bytes / tile_side});
    }
  }
};

void emit_winograd_small(const Layer& layer, const Panels& panels, Emission& steps) {
  const TiledImages images(layer, layer.kernels.winograd_4, steps, false);
  const size_t batch = images.tiles() / image_tiles;
  // Each part transforms its image again.
  const size_t parts = std::min(panels.size(), steps.workers() / std::gcd(steps.workers(), batch));
  const size_t lanes = layer.kernels.lanes;
  constexpr size_t channel_bytes = tile_points * image_tiles * sizeof(float);
  ScratchLayout scratch;
  scratch.add(images.scratch_bytes(image_tiles, lanes));
  const SmallImageStep step = {layer,
                               panels,
                               images,
                               parts,
                               scratch.add(round_up(layer.depth, lanes) * channel_bytes),
                               scratch.add(lanes * channel_bytes),
                               scratch.add(chunk_depth * layer.taps * lanes * sizeof(float))};
  steps.add(images.label("small winograd 4x4"), images.used(), batch * parts, scratch.bytes(),
            step);
}

}  // namespace

Emitter lower_small_winograd(const Layer& layer, Compilation& compilation) {
  const PanelLayout layout = {1,
                              layer.outputs,
                              layer.depth * layer.taps,
                              layer.kernels.lanes,
                              1,
                              packed_type(layer, compilation),
                              true};
  return [layer, panels = Panels(layer, layout, compilation)](Emission& steps) {
    emit_winograd_small(layer, panels, steps);
  };
}

}  // namespace idaten::lowering::convolution
