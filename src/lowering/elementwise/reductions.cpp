// The operators that sum or compare along axes.
#include <algorithm>

#include "lowering/elementwise/family.h"
#include "lowering/elementwise/sections.h"

namespace idaten::lowering {
namespace {

struct Reduction {
  ReduceKind kind;
  Coding x;
  BoundedCoding result;
  double divisor = 1;  // Of the last sums.
};

// The sums of the parts of lines of codes are whole numbers, which doubles add exactly.
void emit_exact_sums(Emission& steps, const Reduction& reduction, const Tensor& parts,
                     const Sections& sections, const Tensor& out) {
  const auto body = [=, converter = Converter(steps.isa(), reduction.result)](
                        size_t first, size_t count, std::byte* scratch) {
    auto* const values = reinterpret_cast<float*>(scratch);
    for (size_t line = first; line < first + count; ++line) {
      const float* terms = parts.data() + line / sections.inner * sections.length * sections.inner +
                           line % sections.inner;
      double total = 0;
      for (size_t part = 0; part < sections.length; ++part) {
        total += terms[part * sections.inner];
      }
      values[line - first] = static_cast<float>(total / reduction.divisor);
    }
    converter.narrow(count, values, out.data<std::byte>() + first * size_of(converter.dtype()));
  };
  const size_t lines = sections.outer * sections.inner;
  steps.add_by_rows({"reduce"}, std::array{parts, out}, lines, 4 * sections.length, body, 1,
                    lines * sizeof(float));
}

void emit_reduction(Emission& steps, const Reduction& reduction, const Tensor& x,
                    const Sections& sections, const Tensor& out) {
  const Sections partial = {sections.outer, sections.parts(), sections.inner};
  const bool is_last = partial.length == 1;
  const Tensor results =
      is_last ? out
              : steps.temporary(partial.outer * partial.length * partial.inner * sizeof(float));
  const bool sums = reduction.kind == ReduceKind::Sum || reduction.kind == ReduceKind::Mean;
  const auto body = [=,
                     converter =
                         Converter(steps.isa(), is_last ? reduction.result : BoundedCoding()),
                     divisor = static_cast<float>(is_last ? reduction.divisor : 1),
                     all = &steps.isa().elementwise().lines](const PlacedLines& placed) {
    // Only lines that follow each other come in greater numbers.
    constexpr size_t most = 256;
    std::array<float, most> floats;
    kernels::Lines lines = placed.lines;
    const size_t line_bytes = lines.length * (sums ? size_of(reduction.x.dtype) : sizeof(float));
    for (size_t done = 0; done < placed.lines.count; done += most) {
      lines.in = static_cast<const std::byte*>(placed.lines.in) + done * line_bytes;
      lines.count = std::min(most, placed.lines.count - done);
      std::byte* const to =
          results.data<std::byte>() + (placed.number + done) * size_of(converter.dtype());
      float* const written = converter.is_identity() ? reinterpret_cast<float*>(to) : floats.data();
      if (sums) {
        all->sum(lines, reduction.x, divisor, written);
      } else {
        all->reduce(reduction.kind, lines, written);
      }
      if (!converter.is_identity()) {
        converter.narrow(lines.count, written, to);
      }
    }
  };
  const DType dtype = reduction.x.dtype;
  add_by_lines(steps, {"reduce"}, std::array{x, results},
               {x, reduction.x, sections, !sums && dtype != DType::F32}, sections.part_length(),
               body);
  if (!is_last && sums && is_code(dtype)) {
    emit_exact_sums(steps, reduction, results, partial, out);
  } else if (!is_last) {
    emit_reduction(steps, {reduction.kind, {}, reduction.result, reduction.divisor}, results,
                   partial, out);
  }
}

AxisSet reduced_axes(const ir::Reduce& op, const ir::Literal* listed, size_t rank) {
  AxisSet axes;
  for (size_t index = 0; listed != nullptr && index < listed->view().size(); ++index) {
    axes.set((listed->view().get<int64_t>(index) + rank) % rank);
  }
  return axes.none() && !op.no_axes_means_none ? ~axes : axes;
}

// The order that is left when some axes are taken out and the others renumbered.
ir::AxisOrder without(const ir::AxisOrder& order, AxisSet removed) {
  ir::AxisOrder rest;
  for (const size_t axis : order) {
    if (!removed[axis]) {
      rest.push_back(axis - (removed << (Shape::max_rank - axis)).count());
    }
  }
  return rest;
}

void emit_reduce(const ir::Coded<ir::Reduce>& coded, const ir::Node& node, Emission& steps) {
  const ir::Reduce& op = coded.op;
  const ir::ValueId x = node.inputs[ir::Reduce::X];
  const Shape& shape = steps.shape(x);
  if (shape.elements() == 0) {
    emit_reference(node, steps);
    return;
  }
  const AxisSet axes = reduced_axes(op, steps.known(node.inputs[ir::Reduce::Axes]), shape.rank());
  ir::AxisOrder order = ir::order_of(shape, steps.input(x).strides);
  if (!sections_of(shape, order, axes)) {
    std::stable_partition(&order[0], &order[0] + order.rank(),
                          [&](size_t axis) { return !axes[axis]; });
  }
  Sections sections = *sections_of(shape, order, axes);
  sections.is_exact =
      is_code(coded.x.dtype) && (op.kind == ReduceKind::Sum || op.kind == ReduceKind::Mean);
  const Tensor in = steps.input(x, order);
  const Tensor out = steps.output(node.output(), op.keep_axes ? order : without(order, axes));
  const double population = op.kind == ReduceKind::Mean ? static_cast<double>(sections.length) : 1;
  emit_reduction(steps,
                 {op.kind,
                  coded.x,
                  {coded.result, coded.low, coded.high},
                  population / (is_code(coded.x.dtype) ? coded.x.scale : 1)},
                 in, sections, out);
}

}  // namespace

Emitter lower(const ir::Reduce& op, const ir::Node& node, Compilation& /*compilation*/) {
  return [op, &node](Emission& steps) {
    if (const Coding coding = {steps.type(node.output()).dtype}; is_kernel_float(coding.dtype)) {
      emit_reduce({.op = op, .x = coding, .result = coding}, node, steps);
    } else {
      emit_reference(node, steps);
    }
  };
}

Emitter lower(const ir::Coded<ir::Reduce>& op, const ir::Node& node, Compilation& /*compilation*/) {
  if (!is_convertible(op.x) || !is_convertible(op.result)) {
    return lower_to_reference(node);
  }
  return [op, &node](Emission& steps) { emit_reduce(op, node, steps); };
}

Emitter lower(const ir::ArgReduce& op, const ir::Node& node, Compilation& /*compilation*/) {
  return [op, &node](Emission& steps) {
    const ir::ValueId source = node.inputs[ir::ArgReduce::X];
    const auto& [dtype, shape] = steps.type(source);
    const size_t axis = (op.axis + shape.rank()) % shape.rank();
    if (!is_convertible({dtype}) || shape[axis] == 0 || shape[axis] > 1 << 24) {
      emit_reference(node, steps);
      return;
    }
    const AxisSet axes = AxisSet().set(axis);
    const ir::AxisOrder order = ir::order_of(shape, steps.input(source).strides);
    const Sections sections = *sections_of(shape, order, axes);
    const Tensor x = steps.input(source, order);
    const Tensor out = steps.output(node.output(), op.keep_axis ? order : without(order, axes));
    add_by_lines(steps, {"locate"}, std::array{x, out}, {x, {dtype}, sections}, sections.length,
                 [=, locate = steps.isa().elementwise().lines.locate](const PlacedLines& placed) {
                   locate(placed.lines, op.largest, op.last_of_equals,
                          out.data<int64_t>() + placed.number);
                 });
  };
}

Emitter lower(const ir::Softmax& op, const ir::Node& node, Compilation& /*compilation*/) {
  return [op, &node](Emission& steps) {
    const ir::ValueId source = node.inputs[ir::Softmax::X];
    const auto& [dtype, shape] = steps.type(source);
    if (!is_kernel_float(dtype)) {
      emit_reference(node, steps);
      return;
    }
    const ir::AxisOrder order = ir::order_of(shape, steps.input(source).strides);
    const Sections sections =
        *sections_of(shape, order, AxisSet().set((op.axis + shape.rank()) % shape.rank()));
    const Tensor x = steps.input(source, order);
    const Tensor out = steps.output(node.output(), order, {source});
    const auto body = [=, converter = Converter(steps.isa(), {{dtype}}),
                       softmax =
                           steps.isa().elementwise().lines.softmax](const PlacedLines& placed) {
      void* const to =
          converter.is_identity() ? placed.in(out).data : const_cast<void*>(placed.lines.in);
      softmax(placed.lines, op.logarithm, static_cast<float*>(to));
      if (!converter.is_identity()) {
        converter.narrow(placed.extents, static_cast<float*>(to), placed.in(out));
      }
    };
    add_by_lines(steps, {"softmax"}, std::array{x, out}, {x, {dtype}, sections}, sections.length,
                 body);
  };
}

}  // namespace idaten::lowering
