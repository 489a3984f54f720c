// The operators that sum or compare along axes.
#include <algorithm>
#include <bitset>
#include <cmath>

#include "base/arithmetic.h"
#include "lowering/elementwise/family.h"
#include "lowering/elementwise/maps.h"

namespace idaten::lowering {
namespace {

using AxisSet = std::bitset<Shape::max_rank>;

// A dense tensor as [outer, length, inner], with its lines along the middle axis.
struct Sections {
  size_t outer = 1;
  size_t length = 1;
  size_t inner = 1;
  bool is_exact = false;  // Whether they are codes to sum, which floats hold up to 65,536 of.

  // Long lines are summed in parts, which threads share and which keep rounding errors small. The
  // cut depends on neither the threads nor the batch.
  size_t part_length() const {
    const size_t usual = std::clamp<size_t>((is_exact ? 131072 : 16384) / inner, 64, 32768);
    return length < 2 * usual ? length : usual;
  }
  size_t parts() const { return divide_up(length, part_length()); }
};

// Nothing if other axes lie between the chosen ones.
std::optional<Sections> sections_of(const Shape& shape, const ir::AxisOrder& order,
                                    AxisSet chosen) {
  Sections sections;
  for (const size_t axis : order) {
    if (chosen[axis] && shape[axis] != 1 && sections.inner != 1) {
      return std::nullopt;
    }
    (chosen[axis]           ? sections.length
     : sections.length == 1 ? sections.outer
                            : sections.inner) *= shape[axis];
  }
  return sections;
}

// A dense tensor whose lines a step reads.
struct LineSource {
  Tensor tensor;
  Coding coding;
  Sections sections;
  bool is_widened = coding.dtype != DType::F32;
};

// Some lines, and where they lie in the tensor.
struct PlacedLines {
  kernels::Lines lines;  // As the kernel reads them.
  size_t number;         // The first one's place in [outer, parts, inner].
  size_t offset;         // Of their first element, in bytes.
  Extents extents;
  kernels::Plane plane;  // With no address.

  kernels::Plane in(const Tensor& tensor) const {
    return {tensor.data<std::byte>() + offset, plane.row_stride, plane.column_stride};
  }
};

// Calls body(placed lines) on all parts of all lines. Widened ones lie densely in scratch.
template <typename Body>
void add_by_lines(Emission& steps, StepLabel label, std::span<const Tensor> used,
                  const LineSource& x, size_t part_length, Body body) {
  // Floats of this many elements stay in the first cache level.
  constexpr size_t piece = 4096;
  const auto [outer, length, inner, is_exact] = x.sections;
  const size_t parts = divide_up(length, part_length);
  const size_t size = size_of(x.coding.dtype);
  const auto visit = [=, converter = Converter(steps.isa(), {x.coding})](
                         size_t element, kernels::Lines lines, size_t number, std::byte* scratch) {
    const bool is_along = lines.step == 1;
    const Extents extents = {is_along ? lines.count : lines.length,
                             is_along ? lines.length : lines.count};
    PlacedLines placed = {
        lines,
        number,
        element * size,
        extents,
        {nullptr, static_cast<ptrdiff_t>((is_along ? lines.length : lines.step) * size),
         static_cast<ptrdiff_t>(size)}};
    placed.lines.in = x.is_widened ? scratch : placed.in(x.tensor).data;
    if (x.is_widened) {
      converter.widen(extents, placed.in(x.tensor), reinterpret_cast<float*>(scratch));
      placed.lines.step = is_along ? 1 : lines.count;
    }
    body(placed);
  };
  if (inner == 1 && parts == 1) {
    const size_t most = std::max<size_t>(piece / length, 1);
    const auto by_rows = [=, length = length](size_t first, size_t count, std::byte* scratch) {
      const size_t step = x.is_widened ? most : count;
      for (size_t line = first; line < first + count; line += step) {
        visit(line * length, {nullptr, std::min(step, first + count - line), length, 1}, line,
              scratch);
      }
    };
    steps.add_by_rows(std::move(label), used, outer, length, by_rows, 1,
                      x.is_widened ? most * length * sizeof(float) : 0);
    return;
  }
  const size_t width = std::min<size_t>(
      inner, x.is_widened ? std::clamp<size_t>(piece / part_length / 16 * 16, 16, 256) : 256);
  const size_t strips = divide_up(inner, width);
  const auto by_strips = [=, sections = x.sections](size_t first, size_t count,
                                                    std::byte* scratch) {
    for (size_t strip = first; strip < first + count; ++strip) {
      const size_t part = strip / strips;
      const size_t column = strip % strips * width;
      const size_t skipped = part % parts * part_length;
      const size_t row = part / parts * sections.length + skipped;
      visit(row * sections.inner + column,
            {nullptr, std::min(width, sections.inner - column),
             std::min(part_length, sections.length - skipped), sections.inner},
            part * sections.inner + column, scratch);
    }
  };
  steps.add_by_rows(std::move(label), used, outer * parts * strips, part_length * width, by_strips,
                    1, x.is_widened ? part_length * width * sizeof(float) : 0);
}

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

// The moments of each part of each channel of each image.
struct ChannelMoments {
  Tensor means;    // [images, channels, parts] or [images, parts, channels], as x lies.
  Tensor squares;  // Likewise.
  Sections sections;

  // Calls body(count, mean, squares) for each part of some channels, counted over all images.
  template <typename Body>
  void for_each_part(size_t first, size_t count, const Body& body) const {
    const size_t parts = sections.parts();
    const size_t usual = sections.part_length();
    for (size_t line = first; line < first + count; ++line) {
      const size_t start = line / sections.inner * parts * sections.inner + line % sections.inner;
      for (size_t part = 0; part < parts; ++part) {
        const size_t index = start + part * sections.inner;
        body(static_cast<double>(std::min(usual, sections.length - part * usual)),
             means.data()[index], squares.data()[index]);
      }
    }
  }

  // The mean and the variance of some channels together.
  std::pair<double, double> merge(size_t first, size_t count) const {
    const auto population = static_cast<double>(count * sections.length);
    double mean = 0;
    for_each_part(first, count, [&](double size, double part_mean, double /*squares*/) {
      mean += size * part_mean;
    });
    mean /= population;
    double spread = 0;
    for_each_part(first, count, [&](double size, double part_mean, double part_squares) {
      spread += part_squares + size * (part_mean - mean) * (part_mean - mean);
    });
    return {mean, spread / population};
  }
};

ChannelMoments emit_moments(Emission& steps, const LineSource& x) {
  const Sections& sections = x.sections;
  const size_t bytes = sections.outer * sections.parts() * sections.inner * sizeof(float);
  const Tensor means = steps.temporary(bytes);
  const Tensor squares = steps.temporary(bytes);
  add_by_lines(steps, {"moments"}, std::array{x.tensor, means, squares}, x, sections.part_length(),
               [=, moments = steps.isa().elementwise().lines.moments](const PlacedLines& placed) {
                 moments(placed.lines, means.data() + placed.number,
                         squares.data() + placed.number);
               });
  return {means, squares, sections};
}

// Moments, then a gain and an offset for each channel of each image, then one multiply-add.
void emit_group_norm(const ir::GroupNorm& op, const ir::Node& node, Emission& steps) {
  const DType dtype = steps.type(node.output()).dtype;
  const Shape& shape = steps.shape(node.output());
  const size_t channels = shape[1];
  const ir::ValueId source = node.inputs[ir::GroupNorm::X];
  const bool channels_last = steps.input(source).strides[1] == 1;
  const ir::AxisOrder order =
      channels_last ? ir::channels_last_order(shape.rank()) : ir::row_major_order(shape.rank());
  const Tensor x = steps.input(source, order);
  const ChannelMoments moments =
      emit_moments(steps, {x,
                           {dtype},
                           channels_last ? Sections{shape[0], shape.elements(2), channels}
                                         : Sections{shape[0] * channels, shape.elements(2), 1}});

  const Tensor scale = input_floats(steps, node.inputs[ir::GroupNorm::Scale]);
  const Tensor bias = input_floats(steps, node.inputs[ir::GroupNorm::Bias]);
  Tensor gains = steps.temporary(shape[0] * channels * sizeof(float));
  Tensor offsets = steps.temporary(shape[0] * channels * sizeof(float));
  gains.strides = offsets.strides = {static_cast<ptrdiff_t>(channels), 1};
  const size_t members = op.groups == 0 ? 1 : channels / op.groups;
  const auto by_groups = [=](size_t first, size_t count) {
    for (size_t start = first * members; start < (first + count) * members; start += members) {
      const auto [mean, variance] = moments.merge(start, members);
      const double factor = 1 / std::sqrt(variance + op.epsilon);
      for (size_t line = start; line < start + members; ++line) {
        const auto gain = static_cast<float>(factor * scale.data()[line % channels]);
        gains.data()[line] = gain;
        offsets.data()[line] = static_cast<float>(bias.data()[line % channels] - mean * gain);
      }
    }
  };
  steps.add_by_rows({"merge moments"},
                    std::array{moments.means, moments.squares, scale, bias, gains, offsets},
                    shape[0] * channels / members, members * moments.sections.parts(), by_groups);

  const Tensor out = steps.output(node.output(), order, {source});
  const auto converter =
      dtype == DType::F32 ? std::nullopt : std::optional(Converter(steps.isa(), {{dtype}}));
  emit_patches(steps, {"multiply-add"}, steps.isa().elementwise().patches.multiply_add, shape,
               std::array<PatchOperand, 4>{
                   {{out, dtype, converter}, {x, dtype, converter}, {gains}, {offsets}}});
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

Emitter lower(const ir::GroupNorm& op, const ir::Node& node, Compilation& /*compilation*/) {
  return [op, &node](Emission& steps) {
    if (is_kernel_float(steps.type(node.output()).dtype)) {
      emit_group_norm(op, node, steps);
    } else {
      emit_reference(node, steps);
    }
  };
}

}  // namespace idaten::lowering
