// The operators that compute each element by itself.
#include <algorithm>

#include "lowering/elementwise/family.h"
#include "lowering/elementwise/patches.h"

namespace idaten::lowering {
namespace {

// Shorter runs within a Concat would cost more than the copy that they save.
constexpr size_t shortest_shared_run = 8;

// An input as the result's shape sees it.
struct Broadcast {
  Tensor tensor;
  ir::TensorType distinct;  // Extent 1 wherever it repeats.

  Broadcast(Emission& steps, ir::ValueId id, const Shape& shape)
      : tensor(steps.input(id)), distinct{steps.type(id).dtype, shape} {
    tensor.strides = ir::broadcast_strides(steps.shape(id), tensor.strides, shape);
    for (size_t axis = 0; axis < shape.rank(); ++axis) {
      distinct.shape[axis] = tensor.strides[axis] == 0 ? 1 : shape[axis];
    }
  }

  // Kernels read runs or repeat an element, so any other input is copied into the result's order.
  Tensor readable(Emission& steps, const Shape& shape, const ir::AxisOrder& order) const {
    ptrdiff_t innermost = 0;
    for (const size_t axis : order) {
      innermost = shape[axis] == 1 ? innermost : tensor.strides[axis];
    }
    if (innermost == 0 || innermost == 1) {
      return tensor;
    }
    Tensor copy = steps.temporary(distinct.bytes());
    copy.strides =
        ir::broadcast_strides(distinct.shape, ir::dense_strides(distinct.shape, order), shape);
    emit_copy(steps, distinct, tensor, copy);
    return copy;
  }
};

// The kernel reads the node's first `arity` inputs.
void emit_map(const ir::Node& node, Emission& steps, const char* name, kernels::PatchKernel kernel,
              size_t arity, const UnaryFunction& function = {}) {
  if (kernel == nullptr) {
    emit_reference(node, steps);
    return;
  }
  const auto& [dtype, shape] = steps.type(node.output());
  std::vector<Broadcast> inputs;
  inputs.reserve(arity);
  for (const ir::ValueId id : std::span(node.inputs).first(arity)) {
    inputs.emplace_back(steps, id, shape);
  }
  const auto size = [](const Broadcast& input) { return input.distinct.shape.elements(); };
  const ir::AxisOrder order =
      ir::order_of(shape, std::ranges::max_element(inputs, {}, size)->tensor.strides);

  std::array<PatchOperand, kernels::Patch::max_planes> operands;
  for (size_t input = 0; input < arity; ++input) {
    operands[1 + input] = {inputs[input].readable(steps, shape, order),
                           inputs[input].distinct.dtype};
  }
  const auto input = [&](size_t index) { return index < arity ? node.inputs[index] : ir::absent; };
  const auto expendable = {input(0), input(1), input(2)};
  const bool has_long_runs = shape.rank() != 0 && shape[order.back()] >= shortest_shared_run;
  operands[0] = {has_long_runs ? steps.output_runs(node.output(), order, 1, expendable)
                               : steps.output(node.output(), order, expendable),
                 dtype};
  emit_patches(steps, {name}, kernel, shape, std::span(operands).first(1 + arity), function);
}

const kernels::PatchKernels& kernels_of(const Emission& steps) {
  return steps.isa().elementwise().patches;
}

bool is_known_to_be(const ir::Literal* value, float wanted) {
  return value != nullptr && value->view().size() == 1 && value->view().get<float>(0) == wanted;
}

}  // namespace

Emitter lower(const ir::Unary& op, const ir::Node& node, Compilation& /*compilation*/) {
  return [op, &node](Emission& steps) {
    const bool fits = steps.type(node.inputs[ir::Unary::X]).dtype == DType::F32;
    emit_map(node, steps, "unary", fits ? kernels_of(steps).unary(op.function.kind) : nullptr, 1,
             op.function);
  };
}

Emitter lower(const ir::Binary& op, const ir::Node& node, Compilation& /*compilation*/) {
  return [kind = op.kind, &node](Emission& steps) {
    const ir::ValueId right = node.inputs[ir::Binary::Right];
    const DType dtype = steps.type(right).dtype;
    // Exporters write every square as a power.
    if (kind == BinaryKind::Pow && dtype == DType::F32 && is_known_to_be(steps.known(right), 2)) {
      emit_map(node, steps, "unary", kernels_of(steps).unary(UnaryKind::Square), 1);
    } else {
      emit_map(node, steps, "binary", kernels_of(steps).binary(kind, dtype), 2);
    }
  };
}

Emitter lower(const ir::Select& /*op*/, const ir::Node& node, Compilation& /*compilation*/) {
  return [&node](Emission& steps) {
    const bool fits = size_of(steps.type(node.output()).dtype) == sizeof(float);
    emit_map(node, steps, "select", fits ? kernels_of(steps).select : nullptr, 3);
  };
}

Emitter lower(const ir::Cast& op, const ir::Node& node, Compilation& /*compilation*/) {
  return [to = op.dtype, &node](Emission& steps) {
    const ir::ValueId x = node.inputs[ir::Cast::X];
    if (steps.type(x).dtype == to) {
      steps.place(node.output(), steps.input(x));
    } else {
      emit_map(node, steps, "cast", kernels_of(steps).cast(steps.type(x).dtype, to), 1);
    }
  };
}

}  // namespace idaten::lowering
