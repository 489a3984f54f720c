#include "lowering/lowering.h"

#include "ir/views.h"
#include "lowering/all_gather.h"
#include "lowering/convolution/family.h"
#include "lowering/delta_net/family.h"
#include "lowering/elementwise/family.h"
#include "lowering/exchange.h"
#include "lowering/experts/family.h"
#include "lowering/integer_layers/family.h"
#include "lowering/products/family.h"
#include "reference/input_views.h"
#include "reference/operators.h"

namespace idaten::lowering {
namespace {

// A node's tensors as the reference evaluator takes them. Their addresses are filled in by the one
// task that uses them.
class ReferenceCall {
 public:
  ReferenceCall(const ir::Node& node, Emission& steps) {
    views_.reserve(node.inputs.size() + node.outputs.size());
    for (const ir::ValueId id : node.inputs) {
      tensors_.push_back(steps.dense_input(id));
      views_.push_back({id == ir::absent ? ir::TensorType() : steps.type(id)});
      inputs_.push_back(id == ir::absent ? nullptr : &views_.back());
    }
    for (const ir::ValueId id : node.outputs) {
      tensors_.push_back(steps.dense_output(id));
      views_.push_back({steps.type(id)});
    }
  }

  std::span<const Tensor> tensors() const { return tensors_; }

  reference::Call unbound(std::byte* scratch = nullptr) const {
    return {inputs_, std::span(views_).subspan(inputs_.size()), scratch};
  }

  reference::Call bound(std::byte* scratch) {
    for (size_t index = 0; index < views_.size(); ++index) {
      views_[index].data = tensors_[index].data<std::byte>();
    }
    return unbound(scratch);
  }

 private:
  std::vector<Tensor> tensors_;
  std::vector<ir::TensorView> views_;
  std::vector<const ir::TensorView*> inputs_;
};

void emit_view(const ir::Node& node, Emission& steps) {
  const reference::InputViews inputs(node, [&](size_t input) {
    const ir::ValueId id = node.inputs[input];
    return input == 0 ? ir::TensorView{steps.type(id)} : steps.known(id)->view();
  });
  const Shape& shape = steps.shape(node.output());
  const Tensor x = steps.input(node.inputs[0]);
  const std::optional<ir::Layout> layout =
      ir::view_layout(node.op, inputs.pointers(), {0, x.strides}, shape);
  if (!layout) {
    Tensor out = steps.dense_output(node.output());
    out.strides = ir::dense_strides(steps.shape(node.inputs[0]));
    emit_copy(steps, steps.type(node.inputs[0]), x, out);
    return;
  }
  const auto element_bytes = static_cast<ptrdiff_t>(size_of(steps.type(node.output()).dtype));
  steps.place(node.output(), {x.slot, x.offset + layout->offset * element_bytes, layout->strides});
}

// For an operator that no family has an overload for.
template <typename Op>
Emitter lower(const Op& /*op*/, const ir::Node& node, Compilation& /*compilation*/) {
  if constexpr (ir::ViewOperator<Op>) {
    return [&node](Emission& steps) { emit_view(node, steps); };
  } else {
    return lower_to_reference(node);
  }
}

}  // namespace

void emit_reference(const ir::Node& node, Emission& steps) {
  const auto call = std::make_shared<ReferenceCall>(node, steps);
  const auto body = [call, &node, &state = steps.state()](size_t /*task*/, std::byte* scratch) {
    if (const char* fault = reference::evaluate(node.op, call->bound(scratch))) {
      state.fail(fault);
    }
  };
  steps.add({"reference"}, call->tensors(), 1, reference::scratch_bytes(node.op, call->unbound()),
            body);
}

Emitter lower_to_reference(const ir::Node& node) {
  return [&node](Emission& steps) { emit_reference(node, steps); };
}

Emitter lower(const ir::Node& node, Compilation& compilation) {
  compilation.taken_inputs.clear();
  Emitter emit = [](Emission& /*steps*/) {};
  if (!is_left_to_convolution(node, compilation)) {
    emit = std::visit([&](const auto& op) { return lower(op, node, compilation); }, node.op);
  }
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    const ir::ValueId id = node.inputs[input];
    if (id != ir::absent && compilation.graph.value(id).is_constant() &&
        !compilation.taken_inputs.contains(input)) {
      compilation.constants.keep(id);
    }
  }
  return emit;
}

}  // namespace idaten::lowering
