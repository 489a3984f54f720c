// The operators that sum or compare along axes.
#include <algorithm>
#include <bitset>
#include <cmath>

#include "base/arithmetic.h"
#include "lowering/elementwise/family.h"
#include "lowering/elementwise/patches.h"

namespace idaten::lowering {
namespace {

using AxisSet = std::bitset<Shape::max_rank>;

// A dense tensor as [outer, length, inner], with its lines along the middle axis.
struct Sections {
  size_t outer = 1;
  size_t length = 1;
  size_t inner = 1;

  // Long lines are summed in parts, which threads share and which keep rounding errors small. The
  // cut depends on neither the threads nor the batch.
  size_t part_length() const {
    const size_t usual = std::max<size_t>(16384 / inner, 64);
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

// Calls body(lines, number) on all parts of all lines. The number is the first one's place in
// [outer, parts, inner].
template <typename Body>
void add_by_lines(StepList& steps, StepLabel label, std::span<const Tensor> used, const Tensor& x,
                  const Sections& sections, size_t part_length, Body body) {
  const auto [outer, length, inner] = sections;
  const size_t parts = divide_up(length, part_length);
  if (inner == 1 && parts == 1) {
    steps.add_by_rows(std::move(label), used, outer, length, [=](size_t first, size_t count) {
      body({x.data() + first * sections.length, count, sections.length, 1}, first);
    });
    return;
  }
  const size_t width = std::min<size_t>(inner, 256);
  const size_t strips = divide_up(inner, width);
  const auto by_strips = [=](size_t first, size_t count) {
    for (size_t strip = first; strip < first + count; ++strip) {
      const size_t part = strip / strips;
      const size_t column = strip % strips * width;
      const size_t skipped = part % parts * part_length;
      const size_t row = part / parts * sections.length + skipped;
      body({x.data() + row * sections.inner + column, std::min(width, sections.inner - column),
            std::min(part_length, sections.length - skipped), sections.inner},
           part * sections.inner + column);
    }
  };
  steps.add_by_rows(std::move(label), used, outer * parts * strips, part_length * width, by_strips);
}

void emit_reduction(Emission& steps, ReduceKind kind, float population, const Tensor& x,
                    const Sections& sections, const Tensor& out) {
  const Sections partial = {sections.outer, sections.parts(), sections.inner};
  const bool is_last = partial.length == 1;
  const Tensor results =
      is_last ? out
              : steps.temporary(partial.outer * partial.length * partial.inner * sizeof(float));
  add_by_lines(steps, {"reduce"}, std::array{x, results}, x, sections, sections.part_length(),
               [=, reduce = steps.isa().elementwise().lines.reduce](const kernels::Lines& lines,
                                                                    size_t number) {
                 reduce(kind, lines, is_last ? population : 1, results.data() + number);
               });
  if (!is_last) {
    emit_reduction(steps, kind, population, results, partial, out);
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

ChannelMoments emit_moments(Emission& steps, const Tensor& x, const Sections& sections) {
  const size_t bytes = sections.outer * sections.parts() * sections.inner * sizeof(float);
  const Tensor means = steps.temporary(bytes);
  const Tensor squares = steps.temporary(bytes);
  add_by_lines(steps, {"moments"}, std::array{x, means, squares}, x, sections,
               sections.part_length(),
               [=, moments = steps.isa().elementwise().lines.moments](const kernels::Lines& lines,
                                                                      size_t number) {
                 moments(lines, means.data() + number, squares.data() + number);
               });
  return {means, squares, sections};
}

// Moments, then a gain and an offset for each channel of each image, then one multiply-add.
void emit_group_norm(const ir::GroupNorm& op, const ir::Node& node, Emission& steps) {
  const Shape& shape = steps.shape(node.output());
  const size_t channels = shape[1];
  const ir::ValueId source = node.inputs[ir::GroupNorm::X];
  const bool channels_last = steps.input(source).strides[1] == 1;
  const ir::AxisOrder order =
      channels_last ? ir::channels_last_order(shape.rank()) : ir::row_major_order(shape.rank());
  const Tensor x = steps.input(source, order);
  const ChannelMoments moments =
      emit_moments(steps, x,
                   channels_last ? Sections{shape[0], shape.elements(2), channels}
                                 : Sections{shape[0] * channels, shape.elements(2), 1});

  const Tensor scale = steps.dense_input(node.inputs[ir::GroupNorm::Scale]);
  const Tensor bias = steps.dense_input(node.inputs[ir::GroupNorm::Bias]);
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
  emit_patches(steps, {"multiply-add"}, steps.isa().elementwise().patches.multiply_add, shape,
               std::array<PatchOperand, 4>{{{out}, {x}, {gains}, {offsets}}});
}

}  // namespace

Emitter lower(const ir::Reduce& op, const ir::Node& node, Compilation& /*compilation*/) {
  return [op, &node](Emission& steps) {
    const ir::ValueId x = node.inputs[ir::Reduce::X];
    const auto& [dtype, shape] = steps.type(x);
    if (dtype != DType::F32 || shape.elements() == 0) {
      emit_reference(node, steps);
      return;
    }
    const AxisSet axes = reduced_axes(op, steps.known(node.inputs[ir::Reduce::Axes]), shape.rank());
    ir::AxisOrder order = ir::order_of(shape, steps.input(x).strides);
    if (!sections_of(shape, order, axes)) {
      std::stable_partition(&order[0], &order[0] + order.rank(),
                            [&](size_t axis) { return !axes[axis]; });
    }
    const Sections sections = *sections_of(shape, order, axes);
    const Tensor in = steps.input(x, order);
    const Tensor out = steps.output(node.output(), op.keep_axes ? order : without(order, axes));
    emit_reduction(steps, op.kind, static_cast<float>(sections.length), in, sections, out);
  };
}

Emitter lower(const ir::Softmax& op, const ir::Node& node, Compilation& /*compilation*/) {
  return [op, &node](Emission& steps) {
    const ir::ValueId source = node.inputs[ir::Softmax::X];
    const auto& [dtype, shape] = steps.type(source);
    if (dtype != DType::F32) {
      emit_reference(node, steps);
      return;
    }
    const ir::AxisOrder order = ir::order_of(shape, steps.input(source).strides);
    const Sections sections =
        *sections_of(shape, order, AxisSet().set((op.axis + shape.rank()) % shape.rank()));
    const Tensor x = steps.input(source, order);
    const Tensor out = steps.output(node.output(), order, {source});
    add_by_lines(steps, {"softmax"}, std::array{x, out}, x, sections, sections.length,
                 [=, softmax = steps.isa().elementwise().lines.softmax](const kernels::Lines& lines,
                                                                        size_t /*number*/) {
                   softmax(lines, op.logarithm, out.data() + (lines.in - x.data()));
                 });
  };
}

Emitter lower(const ir::GroupNorm& op, const ir::Node& node, Compilation& /*compilation*/) {
  return [op, &node](Emission& steps) {
    if (steps.type(node.output()).dtype == DType::F32) {
      emit_group_norm(op, node, steps);
    } else {
      emit_reference(node, steps);
    }
  };
}

}  // namespace idaten::lowering
