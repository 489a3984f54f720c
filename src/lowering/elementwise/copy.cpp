// The operators that only move elements.
#include <algorithm>

#include "lowering/elementwise/family.h"
#include "lowering/elementwise/patches.h"

namespace idaten::lowering {
namespace {

// A block of a tensor that is being padded.
struct Box {
  ir::TensorType type;
  Tensor corner;

  // The block of `extent` elements along an axis that starts at `place`, which may be outside.
  Box slab(size_t axis, int64_t place, int64_t extent) const {
    Box box = *this;
    box.type.shape[axis] = static_cast<size_t>(extent);
    box.corner.offset += place * corner.strides[axis] * static_cast<int64_t>(size_of(type.dtype));
    return box;
  }
  int64_t extent(size_t axis) const { return static_cast<int64_t>(type.shape[axis]); }
};

struct Margins {
  int64_t before = 0;
  int64_t after = 0;
};

std::array<Margins, Shape::max_rank> margins_of(const ir::Node& node, const Emission& steps) {
  const size_t rank = steps.shape(node.output()).rank();
  const ir::TensorView amounts = steps.known(node.inputs[ir::Pad::Amounts])->view();
  const ir::Literal* axes = steps.known(node.inputs[ir::Pad::Axes]);
  std::array<Margins, Shape::max_rank> margins;
  const size_t count = amounts.size() / 2;
  for (size_t index = 0; index < count; ++index) {
    const size_t axis = axes == nullptr ? index : (axes->view().get<int64_t>(index) + rank) % rank;
    margins[axis] = {amounts.get<int64_t>(index), amounts.get<int64_t>(count + index)};
  }
  return margins;
}

// Fills `extent` places along an axis from `place` on, which lie on one side of the box.
void emit_margin(Emission& steps, ir::PadMode mode, const Tensor& value, const Box& box,
                 size_t axis, int64_t place, int64_t extent) {
  const Box margin = box.slab(axis, place, extent);
  if (mode == ir::PadMode::Constant) {
    emit_fill(steps, margin.type, value, margin.corner);
    return;
  }
  const int64_t edge = place < 0 ? 0 : box.extent(axis) - 1;
  const int64_t wrapped = place < 0 ? place + box.extent(axis) : 0;
  const int64_t direction = mode == ir::PadMode::Wrap ? 1 : mode == ir::PadMode::Edge ? 0 : -1;
  const int64_t start = mode == ir::PadMode::Wrap ? wrapped : edge + direction * (place - edge);
  Tensor source = box.slab(axis, start, extent).corner;
  source.strides[axis] *= direction;
  emit_copy(steps, margin.type, source, margin.corner);
}

void emit_pad(ir::PadMode mode, const ir::Node& node, Emission& steps) {
  const ir::ValueId x = node.inputs[ir::Pad::X];
  Box source = {steps.type(x), steps.input(x)};
  const ir::AxisOrder order = ir::order_of(source.type.shape, source.corner.strides);
  auto margins = margins_of(node, steps);
  for (const size_t axis : order) {
    auto& [before, after] = margins[axis];
    const int64_t cropped = std::max<int64_t>(-before, 0);
    const int64_t kept = source.extent(axis) - cropped + std::min<int64_t>(after, 0);
    source = source.slab(axis, cropped, std::max<int64_t>(kept, 0));
    before += cropped;
    after = std::max<int64_t>(after, 0);
    // Such a crop reaches into a margin, and such a margin goes over the axis more than once.
    if (kept < 0 || ((mode == ir::PadMode::Reflect || mode == ir::PadMode::Wrap) &&
                     std::max(before, after) >= kept)) {
      emit_reference(node, steps);
      return;
    }
  }
  const ir::ValueId given = node.inputs[ir::Pad::Value];
  const bool is_given = given != ir::absent && steps.shape(given).elements() != 0;
  const Tensor value = is_given ? steps.input(given) : Tensor();

  Box box = {source.type, steps.output(node.output(), order)};
  for (const size_t axis : order) {
    box = box.slab(axis, margins[axis].before, box.extent(axis));
  }
  emit_copy(steps, box.type, source.corner, box.corner);
  // The box grows from the innermost axis out, so that the outer margins are long runs.
  for (size_t place = order.rank(); place-- > 0;) {
    const size_t axis = order[place];
    const auto [before, after] = margins[axis];
    emit_margin(steps, mode, value, box, axis, -before, before);
    emit_margin(steps, mode, value, box, axis, box.extent(axis), after);
    box = box.slab(axis, -before, before + box.extent(axis) + after);
  }
}

}  // namespace

void emit_copy(Emission& steps, const ir::TensorType& type, const Tensor& from, const Tensor& to) {
  emit_patches(steps, {"copy"}, steps.isa().elementwise().patches.copy(size_of(type.dtype)),
               type.shape, std::array<PatchOperand, 2>{{{to, type.dtype}, {from, type.dtype}}});
}

void emit_fill(Emission& steps, const ir::TensorType& type, const Tensor& value, const Tensor& to) {
  static constexpr uint64_t zero = 0;
  emit_copy(steps, type, {value.slot != nullptr ? value.slot : &steps.outside(&zero), value.offset},
            to);
}

Emitter lower(const ir::Concat& /*op*/, const ir::Node& node, Compilation& /*compilation*/) {
  return [&node](Emission& steps) {
    const auto size = [&](ir::ValueId id) { return steps.shape(id).elements(); };
    const ir::ValueId largest = std::ranges::max(node.inputs, {}, size);
    const ir::AxisOrder order = ir::order_of(steps.shape(largest), steps.input(largest).strides);
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      const Tensor from = steps.input(node.inputs[input]);
      const Tensor to = steps.concat_part(node, input, order);
      if (from.slot != to.slot || from.offset != to.offset) {
        emit_copy(steps, steps.type(node.inputs[input]), from, to);
      }
    }
  };
}

Emitter lower(const ir::Pad& op, const ir::Node& node, Compilation& /*compilation*/) {
  return [mode = op.mode, &node](Emission& steps) { emit_pad(mode, node, steps); };
}

}  // namespace idaten::lowering
