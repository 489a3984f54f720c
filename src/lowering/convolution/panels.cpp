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
  PanelLayout layout;
  Conversion narrow;
  quant::StoredTensor source;
  const kernels::WinogradKernels* winograd;
  size_t room;  // In floats: the widest panel before any transform. The scratch holds two.

  // Both counts are of weights, and cover whole rows of the source.
  void read(size_t first, size_t count, float* to) const {
    source.read_rows(first / source.columns(), count / source.columns(),
                     reinterpret_cast<std::byte*>(to));
  }

  // As [channel][depth][tap].
  void read_filters(const Panel& panel, float* filters, float* spare) const {
    if (!layer.op.transposed || layer.depth == 1) {
      const size_t length = layer.depth * layer.taps;
      read(panel.first_channel * length, panel.channels * length, filters);
      return;
    }
    for (size_t input = 0; input < layer.depth; ++input) {
      read(((panel.group * layer.depth + input) * layer.outputs +
            panel.first_channel % layer.outputs) *
               layer.taps,
           panel.channels * layer.taps, spare);
      for (size_t channel = 0; channel < panel.channels; ++channel) {
        std::copy_n(spare + channel * layer.taps, layer.taps,
                    filters + (channel * layer.depth + input) * layer.taps);
      }
    }
  }

  // From [channel][depth][row][column] to [channel][phase][depth][row / 2][column / 2].
  void read_phases(const Panel& panel, float* filters, float* spare) const {
    const size_t depth = layer.depth / 4;
    const size_t height = layer.op.window.axes[0].size;
    const size_t width = layer.op.window.axes[1].size;
    const size_t side = divide_up(width, 2);
    read(panel.first_channel * depth * height * width, panel.channels * depth * height * width,
         spare);
    std::fill_n(filters, panel.channels * layer.depth * layer.taps, 0.0F);
    for (size_t window = 0; window < panel.channels * depth; ++window) {
      for (size_t y = 0; y < height; ++y) {
        for (size_t x = 0; x < width; ++x) {
          const size_t input = (window / depth * 4 + y % 2 * 2 + x % 2) * depth + window % depth;
          filters[input * layer.taps + y / 2 * side + x / 2] = *spare++;
        }
      }
    }
  }

  // From [depth][channel][tap] to [tap][channel][depth].
  void read_taps_as_outputs(const Panel& panel, float* filters) const {
    const size_t taps = source.shape.elements(2);
    const size_t channels = layer.outputs / taps;
    std::vector<float> row(layer.outputs);
    for (size_t input = 0; input < layer.depth; ++input) {
      read(input * layer.outputs, layer.outputs, row.data());
      for (size_t index = 0; index < panel.channels; ++index) {
        const size_t output = panel.first_channel + index;
        filters[index * layer.depth + input] = row[output % channels * taps + output / channels];
      }
    }
  }

  void pack(const Panel& panel, std::byte* packed, float* scratch) const {
    float* const spare = scratch + room;
    const size_t length = layer.depth * layer.taps;
    // A vector of halves is wider than the packer's, which must pad as far.
    const size_t width = round_up(panel.channels, layout.lanes);
    if (layer.in_phases) {
      read_phases(panel, scratch, spare);
    } else if (layer.taps_as_outputs) {
      read_taps_as_outputs(panel, scratch);
    } else {
      read_filters(panel, scratch, spare);
    }
    std::fill(scratch + panel.channels * length, scratch + width * length, 0.0F);
    const kernels::Filters filters = {scratch, width, layout.taps_last ? length : layer.depth,
                                      layout.taps_last ? 1 : layer.taps};
    auto* const out = reinterpret_cast<float*>(packed + panel.offset * size_of(layout.type));
    if (layout.in_pairs) {
      for (size_t index = 0; index < width * length; ++index) {
        const size_t input = index % length;
        out[(input / 2 * width + index / length) * 2 + input % 2] = scratch[index];
      }
      return;
    }
    if (layout.for_dots) {
      for (size_t index = 0; index < width * length; ++index) {
        out[index % layer.taps * width * layer.depth + index / layer.taps] = scratch[index];
      }
      return;
    }
    layer.kernels.pack_panel(filters, narrow || winograd != nullptr ? spare : out);
    if (narrow) {
      narrow(spare, out, panel.floats);
    } else if (winograd != nullptr) {
      const size_t rows = winograd->shape.weights;
      for (size_t row = 0; row < rows; ++row) {
        winograd->transform_weights(spare, DType::F32, layer.depth * width, row,
                                    out + row * panel.floats / rows);
      }
    }
  }
};

}  // namespace

size_t panel_vectors(const kernels::ConvolutionKernels& kernels, size_t length) {
  constexpr size_t panel_bytes = size_t{320} << 10;
  return std::clamp<size_t>(panel_bytes / (length * kernels.lanes * sizeof(float)), 2,
                            kernels.panel_vectors);
}

DType packed_type(const Layer& layer, const Compilation& compilation) {
  constexpr size_t least_weights = 4096;
  const quant::StoredTensor& weights =
      *compilation.graph.value(layer.input(ir::Convolution::Weight)).stored;
  if (weights.shape.elements() < least_weights) {
    return DType::F32;
  }
  return weights.format == quant::Format::F16    ? DType::F16
         : weights.format == quant::Format::BF16 ? DType::BF16
                                                 : DType::F32;
}

const float* Panels::widened(const Panel& panel, Range part, std::byte* scratch) const {
  if (!widen_) {
    return weights(panel) + part.first;
  }
  widen_(stored(panel) + part.first * size_of(type_), scratch, part.size());
  return reinterpret_cast<const float*>(scratch);
}

Panels::Panels(const Layer& layer, const PanelLayout& layout, Compilation& compilation,
               const kernels::WinogradKernels* winograd)
    : panels_(lay_out(layout)),
      in_pairs_(layout.in_pairs),
      type_(layout.type),
      widen_(compilation.isa, type_, DType::F32) {
  constexpr size_t task_bytes = size_t{256} << 10;
  const ir::ValueId weight = layer.input(ir::Convolution::Weight);
  const Packer packer = {
      layer,
      layout,
      Conversion(compilation.isa, DType::F32, type_),
      quant::convert(*compilation.graph.value(weight).stored, quant::Format::F32),
      winograd,
      layout.most_vectors * layout.lanes * layer.depth * layer.taps};
  const size_t tasks = std::min(size(), divide_up(bytes(), task_bytes));
  const auto fill = [packer, tasks, panels = panels_](size_t task, std::byte* packed,
                                                      std::byte* scratch) {
    const Range range = share(panels.size(), task, tasks);
    for (size_t index = range.first; index < range.end; ++index) {
      packer.pack(panels[index], packed, reinterpret_cast<float*>(scratch));
    }
  };
  const std::string form =
      formatted("{}convolution {}x{}x{} in panels of {}x{} {}{}{}",
                layer.op.transposed ? "transposed "
                : layer.in_phases   ? "polyphase "
                                    : "",
                layout.groups, layout.outputs, layout.length, layout.most_vectors, layout.lanes,
                name_of(type_),
                layout.taps_last  ? ", taps last"
                : layout.in_pairs ? ", in pairs"
                : layout.for_dots ? ", for dots"
                                  : "",
                winograd == nullptr
                    ? ""
                    : formatted(", for Winograd at stride {}", layer.op.window.axes[0].stride));
  packed_ = &compilation.constants.reserve(weight, form,
                                           {bytes(), tasks, 2 * packer.room * sizeof(float), fill});
}

}  // namespace idaten::lowering::convolution
