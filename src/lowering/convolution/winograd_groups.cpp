// F(4 x 4, 3 x 3) on layers with groups. A bundle, which is one group or the few that fill a
// vector, goes through both transforms a few tiles at a time.
#include <algorithm>

#include "lowering/convolution/panels.h"
#include "lowering/convolution/winograd.h"

namespace idaten::lowering::convolution {
namespace {

constexpr size_t tiles = kernels::narrow_tile;
constexpr size_t side = 6;
constexpr size_t points = side * side;

struct GroupStep {
  const Layer& layer;
  const Panels& panels;
  TiledImages images;
  size_t bundle_panels;
  Tiling tiling;  // Of runs of tiles, and bundles.
  // In the scratch.
  size_t terms_offset;
  size_t sums_offset;
  size_t weights_offset;

  kernels::WinogradMatrices matrices(std::byte* data, size_t channels) const {
    const size_t lanes = layer.kernels.lanes;
    return {reinterpret_cast<float*>(data), channels, lanes, points * tiles * lanes, tiles * lanes};
  }

  size_t panel_floats() const { return points * layer.depth * layer.kernels.lanes; }

  // Weights of 16 bits are stored plain.
  const float* weights(size_t first_panel, std::byte* scratch) const {
    if (panels.type() == DType::F32) {
      return panels.weights(panels[first_panel]);
    }
    auto* const made = reinterpret_cast<float*>(scratch + weights_offset);
    for (size_t row = 0; row < bundle_panels * side; ++row) {
      layer.kernels.winograd_4.transform_weights(panels.stored(panels[first_panel + row / side]),
                                                 panels.type(), panel_floats() / points, row % side,
                                                 made + row * panel_floats() / side);
    }
    return made;
  }

  void operator()(size_t task, std::byte* scratch) const {
    const Block block = tiling.block(task);
    for (size_t bundle = block.channels.first; bundle < block.channels.end; ++bundle) {
      convolve(bundle * bundle_panels, block.columns, scratch);
    }
  }

  void convolve(size_t first_panel, Range runs, std::byte* scratch) const {
    const Panel& first = panels[first_panel];
    const bool shares = shares_vectors(layer);
    const auto terms = matrices(scratch + terms_offset, shares ? first.channels : layer.depth);
    const float* const transformed = weights(first_panel, scratch);
    const size_t upcoming_bytes = panels.bytes(first) / runs.size();
    kernels::GroupPoints product = {
        .terms = terms.data,
        .vector_stride = terms.vector_stride,
        .depth = layer.depth,
        .shares_vector = shares,
        .points = points,
        .bias_point = bias_point * (side + 1),
        .sums = reinterpret_cast<float*>(scratch + sums_offset),
        .upcoming = panels.stored(first) + bundle_panels * panels.bytes(first),
        .upcoming_step = divide_up(upcoming_bytes, points * layer.depth)};
    for (size_t run = runs.first; run < runs.end; ++run) {
      const Range range = {run * tiles, std::min((run + 1) * tiles, images.tiles())};
      images.read(range, terms, scratch, shares ? first.first_channel : first.group * layer.depth);
      for (size_t index = 0; index < bundle_panels; ++index) {
        const Panel& panel = panels[first_panel + index];
        product.weights = transformed + index * panel_floats();
        product.bias = images.outputs().bias(panel.first_channel);
        product.channels = panel.channels;
        layer.kernels.multiply_group_points(product);
        product.upcoming += upcoming_bytes;
        images.write(range, matrices(scratch + sums_offset, panel.channels), panel.first_channel,
                     scratch);
      }
    }
  }
};

void emit_winograd_groups(const Layer& layer, const Panels& panels, Emission& steps) {
  // Each task reads all of its bundles' weights.
  constexpr size_t task_runs = 8;
  const TiledImages images(layer, layer.kernels.winograd_4, steps);
  const size_t lanes = layer.kernels.lanes;
  const size_t bundle_panels = divide_up(layer.outputs, lanes);
  const size_t workers = steps.workers();
  const size_t runs = divide_up(images.tiles(), tiles);
  const size_t blocks = std::min(runs, round_up(divide_up(runs, task_runs), workers));
  const Tiling tiling({1, 1, runs, panels.size() / bundle_panels}, divide_up(runs, blocks),
                      divide_up(4 * workers, blocks), false);
  constexpr size_t channel_bytes = points * tiles * sizeof(float);
  const size_t made_floats = panels.type() == DType::F32 ? 0 : points * layer.depth * lanes;
  ScratchLayout scratch;
  scratch.add(images.scratch_bytes(tiles, lanes));
  const GroupStep step = {layer,
                          panels,
                          images,
                          bundle_panels,
                          tiling,
                          scratch.add(round_up(layer.depth, lanes) * channel_bytes),
                          scratch.add(lanes * channel_bytes),
                          scratch.add(bundle_panels * made_floats * sizeof(float))};
  steps.add(images.label("grouped winograd 4x4"), images.used(), tiling.tasks(), scratch.bytes(),
            step);
}

}  // namespace

Emitter lower_grouped_winograd(const Layer& layer, Compilation& compilation) {
  const DType type = packed_type(layer, compilation);
  const bool plain = type != DType::F32;
  const size_t groups = shares_vectors(layer) ? 1 : layer.op.groups;
  const PanelLayout layout = {groups,
                              layer.op.groups / groups * layer.outputs,
                              layer.depth * (plain ? layer.taps : points),
                              layer.kernels.lanes,
                              1,
                              type};
  return [layer,
          panels = Panels(layer, layout, compilation, plain ? nullptr : &layer.kernels.winograd_4)](
             Emission& steps) { emit_winograd_groups(layer, panels, steps); };
}

}  // namespace idaten::lowering::convolution
