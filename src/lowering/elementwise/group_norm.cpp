// Group norm and instance norm.
#include <cmath>

#include "lowering/elementwise/family.h"
#include "lowering/elementwise/maps.h"
#include "lowering/elementwise/sections.h"

namespace idaten::lowering {
namespace {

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

}  // namespace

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
