#include "lowering/lowering.h"

#include "ir/schema.h"
#include "reference/operators.h"

namespace idaten::lowering {
namespace {

void emit_reference(const ir::Node& node, StepList& steps) {
  // The inputs, then the output.
  std::array<Tensor, ir::max_inputs + 1> tensors;
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    tensors[input] = steps[node.inputs[input]];
  }
  tensors.back() = steps[node.output];
  const ir::Schema& schema = ir::schema_of(node.op);
  const auto body = [tensors, &node, &schema, &steps](size_t first, size_t rows) {
    reference::Inputs inputs;
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      if (node.inputs[input] != ir::absent) {
        const ir::TensorView whole = tensors[input].view(steps.type(node.inputs[input]));
        inputs[input] =
            schema.inputs[input].role == ir::Role::Rows ? whole.some_rows(first, rows) : whole;
      }
    }
    const ir::TensorView out = tensors.back().view(steps.type(node.output));
    if (!reference::evaluate(node.op, inputs, out.some_rows(first, rows))) {
      steps.state().fail("a row index is out of range");
    }
  };
  steps.add_by_rows(tensors, steps.shape(node.output), body);
}

// Only a result that the caller binds has to be copied.
Emitter lower_view(const ir::Node& node, size_t first_column) {
  return [&node, first_column](StepList& steps) {
    if (steps.is_placed(node.output)) {
      emit_reference(node, steps);
      return;
    }
    Tensor view = steps[node.inputs[0]];
    view.offset += first_column * sizeof(float);
    steps.place_as_view(node.output, view);
  };
}

Emitter lower(const ir::ReshapeRows& /*op*/, const ir::Node& node, Compilation& /*compilation*/) {
  return lower_view(node, 0);
}

Emitter lower(const ir::SliceColumns& op, const ir::Node& node, Compilation& /*compilation*/) {
  return lower_view(node, op.first);
}

template <typename ColdOperator>
Emitter lower(const ColdOperator& /*op*/, const ir::Node& node, Compilation& /*compilation*/) {
  return [&node](StepList& steps) { emit_reference(node, steps); };
}

}  // namespace

Emitter lower(const ir::Node& node, Compilation& compilation) {
  // To an operator, a constant other than a weight is a tensor like any other.
  std::vector<std::pair<ir::ValueId, const float*>> constants;
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    const ir::ValueId id = node.inputs[input];
    if (id != ir::absent && compilation.graph.value(id).constant &&
        ir::schema_of(node.op).inputs[input].role != ir::Role::Weight) {
      constants.emplace_back(id, compilation.constants.floats(compilation.graph, id));
    }
  }
  Emitter emit = std::visit([&](const auto& op) { return lower(op, node, compilation); }, node.op);
  return [constants = std::move(constants), emit = std::move(emit)](StepList& steps) {
    for (const auto& [id, values] : constants) {
      steps.place_outside(id).address = reinterpret_cast<std::byte*>(const_cast<float*>(values));
    }
    emit(steps);
  };
}

}  // namespace idaten::lowering
