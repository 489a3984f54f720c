#include "lowering/convolution/panels.h"

#include <algorithm>

#include "base/error.h"
#include "lowering/convolution/geometry.h"

namespace idaten::lowering::convolution {
namespace {

std::vector<Panel> lay_out(const PanelLayout& layout) {
  const size_t vectors = divide_up(layout.outputs, layout.lanes);
  const size_t parts = divide_up(vectors, layout.most_vectors);
  std::vector<Panel> panels;
  size_t offset = 0;
  for (size_t group = 0; group < layout.groups; ++group) {
    for (size_t part = 0; part < parts; ++part) {
      const Range range = share(vectors, part, parts);
      const size_t first = range.first * layout.lanes;
      const size_t width = range.size() * layout.lanes;
      panels.push_back({group, group * layout.outputs + first,
                        std::min(width, layout.outputs - first), offset,
                        checked_multiply(width, layout.length)});
      offset = checked_add(offset, panels.back().floats);
    }
  }
  return panels;
}

struct Packer {
  Layer layer;
  quant::StoredTensor source;
  const kernels::WinogradKernels* winograd;
  size_t room;  // In floats: the widest panel before any transform. The scratch holds two.

  void read(size_t first_window, size_t windows, float* to) const {
    const size_t rows = layer.taps / source.columns();
    source.read_rows(first_window * rows, windows * rows, reinterpret_cast<std::byte*>(to));
  }

  // As [channel][depth][tap].
  void read_filters(const Panel& panel, float* filters, float* spare) const {
    if (!layer.op.transposed || layer.depth == 1) {
      read(panel.first_channel * layer.depth, panel.channels * layer.depth, filters);
      return;
    }
    for (size_t input = 0; input < layer.depth; ++input) {
      read(
          (panel.group * layer.depth + input) * layer.outputs + panel.first_channel % layer.outputs,
          panel.channels, spare);
      for (size_t channel = 0; channel < panel.channels; ++channel) {
        std::copy_n(spare + channel * layer.taps, layer.taps,
                    filters + (channel * layer.depth + input) * layer.taps);
      }
    }
  }

  void pack(const Panel& panel, float* packed, float* scratch) const {
    float* const spare = scratch + room;
    read_filters(panel, scratch, spare);
    const kernels::Filters filters = {scratch, panel.channels, layer.depth, layer.taps};
    if (winograd == nullptr) {
      layer.kernels.pack_panel(filters, packed + panel.offset);
      return;
    }
    layer.kernels.pack_panel(filters, spare);
    winograd->transform_weights(spare, layer.depth * round_up(panel.channels, layer.kernels.lanes),
                                packed + panel.offset);
  }
};

}  // namespace

size_t panel_vectors(const kernels::ConvolutionKernels& kernels, size_t length) {
  constexpr size_t panel_bytes = size_t{320} << 10;
  return std::clamp<size_t>(panel_bytes / (length * kernels.lanes * sizeof(float)), 2,
                            kernels.panel_vectors);
}

Panels::Panels(const Layer& layer, const PanelLayout& layout, Compilation& compilation,
               const kernels::WinogradKernels* winograd)
    : panels_(lay_out(layout)) {
  constexpr size_t task_bytes = size_t{256} << 10;
  const ir::ValueId weight = layer.input(ir::Convolution::Weight);
  const Packer packer = {
      layer, quant::convert(*compilation.graph.value(weight).stored, quant::Format::F32), winograd,
      layout.most_vectors * layout.lanes * layer.depth * layer.taps};
  const size_t tasks = std::min(size(), divide_up(bytes(), task_bytes));
  const auto fill = [packer, tasks, panels = panels_](size_t task, std::byte* packed,
                                                      std::byte* scratch) {
    const Range range = share(panels.size(), task, tasks);
    for (size_t index = range.first; index < range.end; ++index) {
      packer.pack(panels[index], reinterpret_cast<float*>(packed),
                  reinterpret_cast<float*>(scratch));
    }
  };
  const std::string form = formatted(
      "{}convolution {}x{}x{} in panels of {}x{}", layer.op.transposed ? "transposed " : "",
      layout.groups, layout.outputs, layout.length, layout.most_vectors, layout.lanes);
  packed_ = &compilation.constants.reserve(weight, form,
                                           {bytes(), tasks, 2 * packer.room * sizeof(float), fill});
}

}  // namespace idaten::lowering::convolution
