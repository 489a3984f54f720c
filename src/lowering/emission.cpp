#include "lowering/emission.h"

#include <algorithm>

#include "lowering/elementwise/family.h"

namespace idaten::lowering {
namespace {

// Nothing unless runs are dense and do not overlap.
std::optional<Runs> as_runs(const Tensor& tensor, const Shape& shape, const ir::AxisOrder& order,
                            size_t inner_axes) {
  size_t length = 1;
  for (size_t depth = 1; depth <= std::min(inner_axes, order.rank()); ++depth) {
    length *= shape[order[order.rank() - depth]];
  }
  const auto stride = shape.elements() == 0
                          ? static_cast<ptrdiff_t>(length)
                          : ir::run_stride(shape, tensor.strides, order, inner_axes);
  if (!stride || *stride < static_cast<ptrdiff_t>(length)) {
    return std::nullopt;
  }
  return Runs{tensor, *stride};
}

// The strides that a view's input needs for its result to have these, if it shows all of it.
std::optional<ir::Strides> strides_before(const ir::Node& view, const Emission& steps,
                                          const ir::Strides& after) {
  const Shape& shape = steps.shape(view.output());
  const auto* transpose = std::get_if<ir::Transpose>(&view.op);
  if (transpose == nullptr) {
    return ir::reshaped_strides(shape, after, steps.shape(view.inputs[0]));
  }
  ir::Strides before{};
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    const std::vector<size_t>& from = transpose->permutation;
    before[from.empty() ? shape.rank() - 1 - axis : from[axis]] = after[axis];
  }
  return before;
}

bool rearranges(const ir::Node& node, ir::ValueId id) {
  using std::holds_alternative;
  return (holds_alternative<ir::Transpose>(node.op) || holds_alternative<ir::Reshape>(node.op) ||
          holds_alternative<ir::Squeeze>(node.op) || holds_alternative<ir::Unsqueeze>(node.op)) &&
         node.inputs[0] == id;
}

}  // namespace

bool takes_lines(const ir::Node& node, size_t input) {
  using std::holds_alternative;
  return (holds_alternative<ir::Linear>(node.op) && input == ir::Linear::X) ||
         (holds_alternative<ir::ExpertLinear>(node.op) && input == ir::ExpertLinear::X) ||
         (holds_alternative<ir::MixExperts>(node.op) && input == ir::MixExperts::Slots) ||
         (holds_alternative<ir::Rope>(node.op) && input == ir::Rope::X) ||
         (holds_alternative<ir::StoreKv>(node.op) &&
          (input == ir::StoreKv::Keys || input == ir::StoreKv::Values)) ||
         (holds_alternative<ir::Attention>(node.op) && input == ir::Attention::Queries);
}

Emission::Emission(const ir::Graph& graph, std::span<const Readers> readers,
                   std::span<const Fact> facts, size_t end_node, const kernels::Isa& isa,
                   const platform::WorkerPool& pool, Sync sync, RunState& state)
    : StepList(pool, sync, state),
      graph_(graph),
      readers_(readers),
      facts_(facts),
      end_node_(end_node),
      isa_(isa) {}

const ir::Literal* Emission::known(ir::ValueId id) const {
  return id == ir::absent ? nullptr : facts_[id].known.get();
}

void Emission::place(ir::ValueId id, const Tensor& view) {
  tensors_[id] = view;
  view.slot->last_node = std::max(view.slot->last_node, readers_[id].last_node);
}

Tensor Emission::input(ir::ValueId id) {
  if (id == ir::absent) {
    return {};
  }
  // What no step has made is either known or empty.
  if (!is_placed(id)) {
    const Fact& fact = facts_[id];
    const void* elements =
        fact.local == nullptr && fact.known ? fact.known->bytes.data() : fact.local;
    place(id, {&outside(elements), 0, ir::dense_strides(shape(id))});
  }
  return tensors_.at(id);
}

Runs Emission::input_runs(ir::ValueId id, const ir::AxisOrder& order, size_t inner_axes) {
  if (id == ir::absent) {
    return {};
  }
  const Tensor original = input(id);
  if (const auto runs = as_runs(original, shape(id), order, inner_axes)) {
    return *runs;
  }
  for (auto [copy, end] = copies_.equal_range(id); copy != end; ++copy) {
    if (const auto runs = as_runs(copy->second, shape(id), order, inner_axes)) {
      return *runs;
    }
  }
  Tensor copy = temporary(type(id).bytes());
  copy.strides = ir::dense_strides(shape(id), order);
  emit_copy(*this, type(id), original, copy);
  copies_.emplace(id, copy);
  return *as_runs(copy, shape(id), order, inner_axes);
}

Lines Emission::input_lines(ir::ValueId id) {
  if (const auto found = unfinished_.find(id); found != unfinished_.end()) {
    return found->second;
  }
  // A token's heads lie together in a slice of a wider product, but the tokens do not.
  const Shape& whole = shape(id);
  const ir::AxisOrder order = ir::row_major_order(whole.rank());
  const bool by_token = whole.rank() > 2 && !as_runs(input(id), whole, order, 1) &&
                        as_runs(input(id), whole, order, whole.rank() - 1);
  const size_t inner_axes = by_token ? whole.rank() - 1 : 1;
  return {input_runs(id, order, inner_axes), whole.back(),
          whole.elements(whole.rank() - inner_axes) / whole.back()};
}

Tensor Emission::input(ir::ValueId id, const ir::AxisOrder& order) {
  Tensor tensor = input_runs(id, order, order.rank());
  if (id != ir::absent) {
    // Axes of extent 1 may have had any stride.
    tensor.strides = ir::dense_strides(shape(id), order);
  }
  return tensor;
}

Tensor Emission::dense_input(ir::ValueId id) {
  return id == ir::absent ? Tensor() : input(id, ir::row_major_order(shape(id).rank()));
}

bool Emission::can_overwrite(ir::ValueId input, ir::ValueId output,
                             const ir::AxisOrder& order) const {
  if (!is_placed(input) || type(input) != type(output)) {
    return false;
  }
  const Tensor& tensor = tensors_.at(input);
  return tensor.slot->planned_bytes == type(output).bytes() && tensor.slot->last_node == node() &&
         !tensor.slot->is_shared && ir::is_dense(shape(input), tensor.strides, order);
}

Tensor Emission::output(ir::ValueId id, const ir::AxisOrder& order,
                        std::initializer_list<ir::ValueId> expendable) {
  const auto made_in = [&](Slot* slot) {
    place(id, {slot, 0, ir::dense_strides(shape(id), order)});
    return tensors_.at(id);
  };
  // It is the end of a chain of views that may have a destination, as with an NHWC output. Each
  // view that must copy asks again, so following a chain of any length would take quadratic time.
  constexpr size_t most_views = 16;
  std::vector<const ir::Node*> views;
  ir::ValueId last = id;
  while (views.size() < most_views && !destinations_.contains(last) &&
         readers_[last].last_node < end_node_ &&
         rearranges(graph_.nodes()[readers_[last].last_node], last)) {
    last = views.emplace_back(&graph_.nodes()[readers_[last].last_node])->output();
  }
  if (const auto destination = destinations_.find(last); destination != destinations_.end()) {
    std::optional<ir::Strides> strides = destination->second.strides;
    for (auto view = views.rbegin(); strides && view != views.rend(); ++view) {
      strides = strides_before(**view, *this, *strides);
    }
    if (strides && ir::is_dense(shape(id), *strides, order)) {
      return made_in(destination->second.slot);
    }
  }
  for (const ir::ValueId candidate : expendable) {
    if (!can_overwrite(candidate, id, order)) {
      continue;
    }
    // In x + convolution(x), one use of the memory is expendable and the other is not.
    Slot* slot = tensors_.at(candidate).slot;
    const auto is_here = [&](const auto& copy) { return copy.second.slot == slot; };
    const auto uses = std::ranges::count_if(graph_.nodes()[node()].inputs, [&](ir::ValueId other) {
      const auto [first_copy, end] = copies_.equal_range(other);
      return (is_placed(other) && tensors_.at(other).slot == slot) ||
             std::any_of(first_copy, end, is_here);
    });
    if (uses == std::ranges::count(expendable, candidate)) {
      // The input may be a view of another value's copy, which is about to stop being one.
      std::erase_if(copies_, is_here);
      return made_in(slot);
    }
  }
  return made_in(temporary(type(id).bytes()).slot);
}

Tensor Emission::dense_output(ir::ValueId id) {
  return output(id, ir::row_major_order(shape(id).rank()));
}

Runs Emission::output_runs(ir::ValueId id, const ir::AxisOrder& order, size_t inner_axes,
                           std::initializer_list<ir::ValueId> expendable) {
  const ir::Node* concat = readers_[id].concat;
  std::optional<Runs> runs;
  if (const auto destination = destinations_.find(id); destination != destinations_.end()) {
    runs = as_runs(destination->second, shape(id), order, inner_axes);
  } else if (concat != nullptr && static_cast<size_t>(concat - graph_.nodes().data()) < end_node_ &&
             known(concat->output()) == nullptr) {
    const size_t input = std::ranges::find(concat->inputs, id) - concat->inputs.begin();
    runs = as_runs(concat_part(*concat, input, order), shape(id), order, inner_axes);
  }
  if (runs) {
    place(id, *runs);
    return *runs;
  }
  return *as_runs(output(id, order, expendable), shape(id), order, inner_axes);
}

void Emission::output_lines(ir::ValueId id, StepLabel label, Lines lines) {
  if (readers_[id].take_lines && !destinations_.contains(id)) {
    // Nothing may overwrite what the stages read before the last reader has run them.
    for (const Tensor& tensor : lines.used({})) {
      if (tensor.slot != nullptr) {
        tensor.slot->last_node = std::max(tensor.slot->last_node, readers_[id].last_node);
      }
    }
    place(id, lines.source);
    unfinished_.emplace(id, std::move(lines));
    return;
  }
  const Tensor out = dense_output(id);
  const auto body = [=](size_t first, size_t count) {
    lines.compute(first, count, out.data() + first * lines.width);
  };
  add_by_rows(std::move(label), lines.used({&out, 1}), shape(id).elements() / lines.width,
              lines.width, body);
}

Tensor Emission::concat_part(const ir::Node& concat, size_t input, const ir::AxisOrder& order) {
  const ir::ValueId whole = concat.output();
  Tensor part = is_placed(whole) ? tensors_.at(whole) : output(whole, order);
  // Nothing may overwrite a part before the node has joined them, whoever reads the result.
  part.slot->last_node = std::max<size_t>(part.slot->last_node, &concat - graph_.nodes().data());
  const size_t axis = (std::get<ir::Concat>(concat.op).axis + order.rank()) % order.rank();
  for (const ir::ValueId earlier : std::span(concat.inputs).first(input)) {
    part.offset += shape(earlier)[axis] * part.strides[axis] * size_of(type(whole).dtype);
  }
  return part;
}

void Emission::deliver(ir::ValueId id) {
  for (auto [entry, end] = destinations_.equal_range(id); entry != end; ++entry) {
    const Tensor from = input(id);
    move_to(shard(id));
    if (from.slot != entry->second.slot && shape(id).elements() != 0) {
      emit_copy(*this, type(id), from, entry->second);
    }
  }
}

}  // namespace idaten::lowering
