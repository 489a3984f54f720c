#include "lowering/convolution/neighbours.h"

#include <algorithm>
#include <utility>

#include "kernels/convolution/kernels.h"
#include "lowering/convolution/family.h"
#include "lowering/convolution/layer.h"
#include "lowering/sparse/family.h"

namespace idaten::lowering {
namespace convolution {
namespace {

using ir::Convolution;

// Zero unless it is an f32 image whose channels are known.
size_t channels_of(ir::ValueId id, const ir::Graph& graph) {
  const auto& [dtype, shape] = graph.value(id).type;
  return dtype == DType::F32 && shape.is_ranked() && shape.rank() > 2 && shape[1] != dynamic
             ? shape[1]
             : 0;
}

bool is_zero_or_absent(ir::ValueId id, const ir::Graph& graph) {
  if (id == ir::absent) {
    return true;
  }
  const auto& literal = graph.value(id).literal;
  return literal &&
         std::ranges::all_of(literal->bytes, [](std::byte b) { return b == std::byte{}; });
}

bool only_appends_channels(const ir::Node& pad, const ir::Graph& graph) {
  const auto& amounts = graph.value(pad.inputs[ir::Pad::Amounts]).literal;
  const ir::ValueId listed = pad.inputs[ir::Pad::Axes];
  const auto axes = listed == ir::absent ? nullptr : graph.value(listed).literal;
  if (!amounts || (listed != ir::absent && !axes)) {
    return false;
  }
  const size_t rank = graph.value(pad.output()).type.shape.rank();
  const size_t count = amounts->view().size() / 2;
  for (size_t index = 0; index < count; ++index) {
    const size_t axis = axes ? (axes->view().get<int64_t>(index) + rank) % rank : index;
    const auto after = amounts->view().get<int64_t>(count + index);
    if (amounts->view().get<int64_t>(index) != 0 || (axis == 1 ? after < 0 : after != 0)) {
      return false;
    }
  }
  return true;
}

}  // namespace

const ir::Node* neighbour(const ir::Node& node, ptrdiff_t distance, const ir::Graph& graph) {
  const ptrdiff_t index = &node - graph.nodes().data() + distance;
  return index >= 0 && index < std::ssize(graph.nodes()) ? &graph.nodes()[index] : nullptr;
}

bool is_read_only_by(ir::ValueId value, const ir::Node& reader, const Compilation& compilation) {
  const ir::Graph& graph = compilation.graph;
  return std::cmp_equal(compilation.readers[value].last_node, &reader - graph.nodes().data()) &&
         std::ranges::count(reader.inputs, value) == 1 &&
         std::ranges::count(neighbour(reader, -1, graph)->inputs, value) == 0;
}

const Convolution* fast_convolution(const ir::Node* node, const ir::Graph& graph) {
  const Convolution* op = node == nullptr ? nullptr : std::get_if<Convolution>(&node->op);
  // Only f32 constants are stored tensors.
  return op != nullptr && !op->window.axes.empty() && op->window.axes.size() <= 2 &&
                 graph.value(node->inputs[Convolution::Weight]).stored
             ? op
             : nullptr;
}

bool is_pointwise(const Convolution& op) {
  return !op.transposed && op.groups == 1 &&
         std::ranges::all_of(op.window.axes, [](const ir::WindowAxis& axis) {
           return axis.size == 1 && axis.stride == 1 && axis.pad_before == 0 && axis.pad_after == 0;
         });
}

bool is_all_f32(const ir::Node& layer, const ir::Graph& graph) {
  const auto is_f32 = [&](ir::ValueId id) {
    return id == ir::absent || graph.value(id).type.dtype == DType::F32;
  };
  return is_f32(layer.output()) && std::ranges::all_of(layer.inputs, is_f32);
}

const ir::Node* absorbed_prelu(const ir::Node& layer, const Compilation& compilation) {
  const ir::Graph& graph = compilation.graph;
  const ir::Node* next = neighbour(layer, 1, graph);
  const auto* op = next == nullptr ? nullptr : std::get_if<ir::Binary>(&next->op);
  if (op == nullptr || op->kind != BinaryKind::Prelu ||
      next->inputs[ir::Binary::Left] != layer.output() ||
      !is_read_only_by(layer.output(), *next, compilation)) {
    return nullptr;
  }
  const ir::ValueInfo& slopes = graph.value(next->inputs[ir::Binary::Right]);
  const Shape& shape = slopes.type.shape;
  const size_t channels = channels_of(layer.output(), graph);
  const size_t axes = std::get<Convolution>(layer.op).window.axes.size();
  return slopes.stored && channels != 0 && shape.elements() == channels && shape.rank() > axes &&
                 shape.rank() <= axes + 2 && shape[shape.rank() - axes - 1] == channels &&
                 !may_be_sparse(layer, graph)
             ? next
             : nullptr;
}

const ir::Node* absorbed_padding(const ir::Node& layer, const Compilation& compilation) {
  const ir::Graph& graph = compilation.graph;
  const ir::Node* pad = neighbour(layer, -1, graph);
  const auto* op = pad == nullptr ? nullptr : std::get_if<ir::Pad>(&pad->op);
  if (op == nullptr || op->mode != ir::PadMode::Constant ||
      pad->output() != layer.inputs[Convolution::Residual] ||
      !is_read_only_by(pad->output(), layer, compilation) ||
      !is_pointwise(std::get<Convolution>(layer.op)) || computes_in_halves(compilation)) {
    return nullptr;
  }
  const size_t narrow = channels_of(pad->inputs[ir::Pad::X], graph);
  const size_t wide = channels_of(layer.output(), graph);
  // Only a tile's last vector may be a partial one.
  const size_t lanes = compilation.isa.convolution().lanes;
  return narrow != 0 && wide != 0 &&
                 (narrow % lanes == 0 || narrow / lanes == (wide - 1) / lanes) &&
                 is_zero_or_absent(pad->inputs[ir::Pad::Value], graph) &&
                 only_appends_channels(*pad, graph) && !may_be_sparse(layer, graph)
             ? pad
             : nullptr;
}

}  // namespace convolution

bool is_left_to_convolution(const ir::Node& node, const Compilation& compilation) {
  using namespace convolution;
  const ir::Node* before = neighbour(node, -1, compilation.graph);
  const ir::Node* after = neighbour(node, 1, compilation.graph);
  return (fast_convolution(before, compilation.graph) != nullptr &&
          absorbed_prelu(*before, compilation) == &node) ||
         (fast_convolution(after, compilation.graph) != nullptr &&
          absorbed_padding(*after, compilation) == &node);
}

}  // namespace idaten::lowering
