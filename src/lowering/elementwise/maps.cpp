// The operators that compute each element by itself.
#include "lowering/elementwise/maps.h"

#include <algorithm>
#include <cmath>

#include "lowering/elementwise/family.h"
#include "platform/cpu_features.h"

namespace idaten::lowering {
namespace {

// Shorter runs within a Concat would cost more than the copy that they save.
constexpr size_t shortest_shared_run = 8;

// Extent 1 wherever the elements repeat.
Shape distinct_shape(Shape shape, const ir::Strides& strides) {
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    shape[axis] = strides[axis] == 0 ? 1 : shape[axis];
  }
  return shape;
}

const kernels::PatchKernels& kernels_of(const Emission& steps) {
  return steps.isa().elementwise().patches;
}

bool is_known_to_be(const ir::Literal* value, float wanted) {
  return value != nullptr && value->view().size() == 1 && value->view().get<float>(0) == wanted;
}

// The kernel reads the node's first `arity` inputs. Those of 16-bit floats, and such a result, are
// converted unless it takes them `as_they_are`.
struct PlainMap {
  const char* name;
  kernels::PatchKernel kernel;  // If null, the reference runs.
  size_t arity;
  UnaryFunction function;
  bool as_they_are = false;
};

void emit_plain(const ir::Node& node, Emission& steps, const PlainMap& plain) {
  if (plain.kernel == nullptr) {
    emit_reference(node, steps);
    return;
  }
  const auto coding_of = [&](ir::ValueId id) {
    const DType dtype = steps.type(id).dtype;
    return is_narrow_float(dtype) && !plain.as_they_are ? std::optional(BoundedCoding{{dtype}})
                                                        : std::nullopt;
  };
  Map map = {plain.name, plain.kernel, {}, coding_of(node.output()), plain.function};
  for (const ir::ValueId id : std::span(node.inputs).first(plain.arity)) {
    map.inputs.push_back({id, coding_of(id)});
  }
  emit_map(node, steps, map);
}

// Nothing unless it is a sum or a product of codes that a few multiply-adds get right.
std::optional<kernels::CodedPair> pair_of(const ir::Coded<ir::Binary>& op) {
  const BinaryKind kind = op.op.kind;
  const bool multiplies = kind == BinaryKind::Multiply;
  if ((!multiplies && kind != BinaryKind::Add && kind != BinaryKind::Subtract) ||
      !is_code(op.x.dtype) || !is_code(op.right.dtype) || !is_code(op.result.dtype)) {
    return std::nullopt;
  }
  const BoundedCoding result = {op.result};
  const auto zero = static_cast<float>(result.zero);
  kernels::CodedPair pair = {op.result,
                             {op.x, op.right},
                             multiplies,
                             result.code_of(op.low) - zero,
                             result.code_of(op.high) - zero};
  const double right = (kind == BinaryKind::Subtract ? -1.0 : 1.0) * op.right.scale / result.scale;
  pair.operands[0].scale = multiplies ? 1 : op.x.scale / result.scale;
  pair.operands[1].scale = static_cast<float>(multiplies ? right * op.x.scale : right);
  // The zeros are taken off after scaling, which with these factors errs by under a tenth of a
  // step.
  const float most = multiplies ? 8 : 1024;
  return pair.operands[0].scale <= most && std::abs(pair.operands[1].scale) <= most
             ? std::optional(pair)
             : std::nullopt;
}

}  // namespace

Tensor readable(Emission& steps, const ir::TensorType& type, const Tensor& input,
                const ir::AxisOrder& order) {
  ptrdiff_t innermost = 0;
  for (const size_t axis : order) {
    innermost = type.shape[axis] == 1 ? innermost : input.strides[axis];
  }
  if (innermost == 0 || innermost == 1) {
    return input;
  }
  const ir::TensorType distinct = {type.dtype, distinct_shape(type.shape, input.strides)};
  Tensor copy = steps.temporary(distinct.bytes());
  copy.strides =
      ir::broadcast_strides(distinct.shape, ir::dense_strides(distinct.shape, order), type.shape);
  emit_copy(steps, distinct, input, copy);
  return copy;
}

void emit_map(const ir::Node& node, Emission& steps, const Map& map) {
  const auto& [dtype, shape] = steps.type(node.output());
  const auto converter_of = [&](const BoundedCoding& coding) {
    const Converter converter(steps.isa(), coding);
    return converter.is_identity() ? std::nullopt : std::optional(converter);
  };
  std::vector<PatchOperand> operands = {
      {{}, dtype, map.result ? converter_of(*map.result) : std::nullopt}};
  for (const auto& [id, coding] : map.inputs) {
    Tensor tensor = steps.input(id);
    tensor.strides = ir::broadcast_strides(steps.shape(id), tensor.strides, shape);
    operands.push_back(
        {tensor, steps.type(id).dtype, coding ? converter_of({*coding}) : std::nullopt});
  }
  const auto inputs = std::span(operands).subspan(1);
  const auto size = [&](const PatchOperand& input) {
    return distinct_shape(steps.shape(node.output()), input.tensor.strides).elements();
  };
  const ir::AxisOrder order =
      ir::order_of(shape, std::ranges::max_element(inputs, {}, size)->tensor.strides);
  for (PatchOperand& input : inputs) {
    input.tensor = readable(steps, {input.dtype, shape}, input.tensor, order);
  }

  const auto input = [&](size_t index) {
    return index < map.inputs.size() ? map.inputs[index].id : ir::absent;
  };
  const auto expendable = {input(0), input(1), input(2)};
  const bool has_long_runs = shape.rank() != 0 && shape[order.back()] >= shortest_shared_run;
  operands[0].tensor = has_long_runs ? steps.output_runs(node.output(), order, 1, expendable)
                                     : steps.output(node.output(), order, expendable);
  emit_patches(steps, {map.name}, map.kernel, shape, operands, map.function);
}

Tensor input_floats(Emission& steps, ir::ValueId id) {
  const Tensor given = steps.dense_input(id);
  if (id == ir::absent || steps.type(id).dtype == DType::F32) {
    return given;
  }
  const auto& [dtype, shape] = steps.type(id);
  Tensor floats = steps.temporary(shape.elements() * sizeof(float));
  floats.strides = given.strides;
  emit_patches(steps, {"cast"}, kernels_of(steps).cast(dtype, DType::F32), shape,
               std::array<PatchOperand, 2>{{{floats}, {given, dtype}}});
  return floats;
}

Emitter lower(const ir::Unary& op, const ir::Node& node, Compilation& /*compilation*/) {
  return [op, &node](Emission& steps) {
    const bool fits = is_kernel_float(steps.type(node.inputs[ir::Unary::X]).dtype);
    emit_plain(
        node, steps,
        {"unary", fits ? kernels_of(steps).unary(op.function.kind) : nullptr, 1, op.function});
  };
}

Emitter lower(const ir::Binary& op, const ir::Node& node, Compilation& /*compilation*/) {
  return [kind = op.kind, &node](Emission& steps) {
    const ir::ValueId right = node.inputs[ir::Binary::Right];
    const DType given = steps.type(right).dtype;
    const DType dtype = is_narrow_float(given) ? DType::F32 : given;
    // Exporters write every square as a power.
    if (kind == BinaryKind::Pow && dtype == DType::F32 && is_known_to_be(steps.known(right), 2)) {
      emit_plain(node, steps, {"unary", kernels_of(steps).unary(UnaryKind::Square), 1});
    } else {
      emit_plain(node, steps, {"binary", kernels_of(steps).binary(kind, dtype), 2});
    }
  };
}

Emitter lower(const ir::Coded<ir::Binary>& op, const ir::Node& node, Compilation& compilation) {
  const kernels::ElementwiseKernels& all = compilation.isa.elementwise();
  const ir::ValueId left = node.inputs[ir::Binary::Left];
  const ir::ValueId right = node.inputs[ir::Binary::Right];
  Map map = {"coded binary",
             all.patches.binary(op.op.kind, DType::F32),
             {{left, op.x}, {right, op.right}},
             BoundedCoding{op.result, op.low, op.high}};
  if (const auto pair = pair_of(op)) {
    map = {pair->multiplies ? "product of codes" : "sum of codes",
           [pair = *pair, combine = all.codes.combine](const kernels::Patch& patch) {
             combine(patch, pair);
           },
           {{left}, {right}}};
  } else if (!map.kernel || op.op.kind >= BinaryKind::Equal || !is_convertible(op.x) ||
             !is_convertible(op.right) || !is_convertible(op.result)) {
    return lower_to_reference(node);
  }
  return [map, &node](Emission& steps) { emit_map(node, steps, map); };
}

Emitter lower(const ir::LookUp& /*op*/, const ir::Node& node, Compilation& /*compilation*/) {
  return [&node](Emission& steps) {
    const ir::ValueId x = node.inputs[ir::LookUp::X];
    const ir::ValueId table = node.inputs[ir::LookUp::Table];
    if (steps.known(table) == nullptr) {
      emit_reference(node, steps);
      return;
    }
    const auto kernel =
        [entries = steps.dense_input(table), is_signed = steps.type(x).dtype == DType::I8,
         has_vbmi = std::ranges::count(platform::cpu_features(), "avx512vbmi") != 0,
         look_up = steps.isa().elementwise().codes.look_up](const kernels::Patch& patch) {
          look_up(patch, {entries.data<std::byte>(), is_signed, has_vbmi});
        };
    emit_map(node, steps, {"look up", kernel, {{x}}});
  };
}

Emitter lower(const ir::Select& /*op*/, const ir::Node& node, Compilation& /*compilation*/) {
  return [&node](Emission& steps) {
    const size_t element_bytes = size_of(steps.type(node.output()).dtype);
    emit_plain(node, steps, {"select", kernels_of(steps).select(element_bytes), 3, {}, true});
  };
}

Emitter lower(const ir::Cast& op, const ir::Node& node, Compilation& /*compilation*/) {
  return [to = op.dtype, &node](Emission& steps) {
    const ir::ValueId x = node.inputs[ir::Cast::X];
    const DType from = steps.type(x).dtype;
    if (from == to) {
      steps.place(node.output(), steps.input(x));
    } else {
      emit_plain(node, steps, {"cast", kernels_of(steps).cast(from, to), 1, {}, true});
    }
  };
}

}  // namespace idaten::lowering
