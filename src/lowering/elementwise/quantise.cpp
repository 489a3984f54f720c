// The operators between f32 and codes.
#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "lowering/elementwise/family.h"
#include "lowering/elementwise/maps.h"
#include "lowering/elementwise/planar.h"
#include "lowering/elementwise/plane.h"

namespace idaten::lowering {
namespace {

// The least and the greatest code, as a quantising kernel takes them.
UnaryFunction bounds_of(DType dtype) {
  const auto count = static_cast<float>(1 << 8 * size_of(dtype));
  const float lowest = dtype == DType::I8 || dtype == DType::I16 ? -count / 2 : 0;
  return {.alpha = lowest, .beta = lowest + count - 1};
}

// Makes two axes of one: blocks, and the elements within each.
struct BlockedAxis {
  size_t axis;
  size_t block;

  Shape split(const Shape& shape) const {
    Shape result;
    for (size_t old = 0; old < shape.rank(); ++old) {
      result.push_back(old == axis ? shape[old] / block : shape[old]);
      if (old == axis) {
        result.push_back(block);
      }
    }
    return result;
  }

  // A parameter has one element for each block.
  void split(ir::Strides& strides, bool is_parameter) const {
    std::shift_right(strides.begin() + axis, strides.end(), 1);
    strides[axis] = strides[axis + 1] * static_cast<ptrdiff_t>(is_parameter ? 1 : block);
    strides[axis + 1] = is_parameter ? 0 : strides[axis + 1];
  }
};

struct ScaledMap {
  const char* name;
  kernels::PatchKernel kernel;
  DType codes;
  bool puts_channels_last = false;
};

void emit_scaled(const ir::Scaled& op, const ScaledMap& map, const ir::Node& node,
                 Emission& steps) {
  const ir::ValueId x = node.inputs[ir::Scaled::X];
  const auto varies = [&](ir::ValueId id) {
    return id != ir::absent && steps.shape(id).elements() != 1;
  };
  Shape shape = steps.shape(x);
  const bool is_uniform =
      !varies(node.inputs[ir::Scaled::Scale]) && !varies(node.inputs[ir::Scaled::Zero]);
  const size_t axis = is_uniform ? 0 : (op.axis + shape.rank()) % shape.rank();
  const bool has_blocks = !is_uniform && op.block != 0;
  if (map.kernel == nullptr ||
      (has_blocks && (shape[axis] % op.block != 0 || shape.rank() == Shape::max_rank))) {
    emit_reference(node, steps);
    return;
  }
  const auto parameter = [&](ir::ValueId id) {
    static constexpr uint32_t no_zero = 0;
    Tensor tensor = id == ir::absent ? Tensor{&steps.outside(&no_zero)} : steps.input(id);
    if (!has_blocks || !varies(id)) {
      const ptrdiff_t stride = varies(id) ? tensor.strides[0] : 0;
      tensor.strides = {};
      tensor.strides[axis] = stride;
    }
    return tensor;
  };
  const Tensor given = steps.input(x);
  const ir::AxisOrder order = map.puts_channels_last ? ir::channels_last_order(shape.rank())
                                                     : ir::order_of(shape, given.strides);
  std::array<PatchOperand, 4> operands = {
      {{steps.output(node.output(), order), steps.type(node.output()).dtype},
       {given, steps.type(x).dtype},
       {parameter(node.inputs[ir::Scaled::Scale])},
       {parameter(node.inputs[ir::Scaled::Zero]), map.codes}}};
  if (has_blocks) {
    const BlockedAxis blocked = {axis, op.block};
    shape = blocked.split(shape);
    for (size_t index = 0; index < operands.size(); ++index) {
      blocked.split(operands[index].tensor.strides, index >= 2);
    }
  }
  // Floats in another order are transposed in scratch, so that the tensor is read only once.
  const bool transposes =
      map.puts_channels_last && !ir::is_dense(steps.shape(x), given.strides, order);
  if (transposes) {
    operands[1].converter.emplace(steps.isa(), BoundedCoding());
  }
  const ir::AxisOrder walked = ir::order_of(shape, operands[0].tensor.strides);
  for (PatchOperand& input : std::span(operands).subspan(transposes ? 2 : 1)) {
    input.tensor = readable(steps, {input.dtype, shape}, input.tensor, walked);
  }
  emit_patches(steps, {map.name}, map.kernel, shape, operands, bounds_of(map.codes));
}

// Dense tensors: x and its codes as [ranges, length].
struct RangeQuantiser {
  ir::QuantiseToRange op;
  const kernels::CodeKernels* all;
  kernels::PatchKernel quantise;
  Tensor x;
  Tensor codes;
  Tensor scales;
  Tensor zeros;
  size_t length;

  kernels::Range measure(size_t range, size_t first, size_t count) const {
    return all->range(x.data() + range * length + first, count);
  }

  // Quantises a part of a range. The part that starts it also stores its scale and zero.
  void write(size_t range, size_t first, size_t count, kernels::Range covered) const {
    const auto [low, high] = covered;
    const float wanted = op.symmetric ? std::max(-low, high) / INT8_MAX : (high - low) / UINT8_MAX;
    const float scale = wanted == 0 ? 1 : wanted;
    const float below = op.symmetric ? -INT8_MIN : std::nearbyint(-low / scale);
    const UnaryFunction bounds = bounds_of(op.dtype);
    const auto zero = static_cast<uint8_t>(static_cast<int>(
        bounds.alpha + (std::isnan(below) ? 0 : std::min<float>(below, UINT8_MAX))));
    const size_t start = range * length + first;
    quantise({1,
              count,
              {{codes.data<std::byte>() + start, 0, 1},
               plane(x.data() + start),
               single_plane(&scale),
               single_plane(&zero)},
              bounds.alpha,
              bounds.beta});
    if (first == 0) {
      scales.data()[range] = scale;
      zeros.data<uint8_t>()[range] = zero;
    }
  }

  // A range's codes wait for its measure, so short ones are measured several at a time.
  void write_whole(size_t first, size_t count) const {
    std::array<kernels::Range, 8> covered;
    const size_t together = std::min(covered.size(), divide_up(4096, length));
    for (const size_t end = first + count; first < end; first += together) {
      const size_t own = std::min(together, end - first);
      for (size_t range = 0; range < own; ++range) {
        covered[range] = measure(first + range, 0, length);
      }
      for (size_t range = 0; range < own; ++range) {
        write(first + range, 0, length, covered[range]);
      }
    }
  }
};

// Workers share a range: each measures its parts, and then quantises them while they are cached.
void emit_in_parts(Emission& steps, const RangeQuantiser& quantiser, size_t ranges, size_t parts) {
  const size_t usual = round_up(divide_up(quantiser.length, parts), 64);
  const auto count_from = [=](size_t first) { return std::min(usual, quantiser.length - first); };
  const Tensor measured = steps.temporary(ranges * parts * sizeof(kernels::Range));
  steps.add({"range"}, std::array{quantiser.x, measured}, ranges * parts, 0,
            [=](size_t task, std::byte* /*scratch*/) {
              const size_t first = std::min(task % parts * usual, quantiser.length);
              measured.data<kernels::Range>()[task] =
                  quantiser.measure(task / parts, first, count_from(first));
            });
  steps.add({"quantise"},
            std::array{quantiser.x, measured, quantiser.codes, quantiser.scales, quantiser.zeros},
            ranges * parts, 0, [=](size_t task, std::byte* /*scratch*/) {
              kernels::Range whole = {};
              for (const auto [low, high] :
                   std::span(measured.data<kernels::Range>() + task / parts * parts, parts)) {
                // Each returns its first operand if either is NaN.
                whole = std::isnan(low)
                            ? kernels::Range{low, high}
                            : kernels::Range{std::min(whole.low, low), std::max(whole.high, high)};
              }
              const size_t first = std::min(task % parts * usual, quantiser.length);
              quantiser.write(task / parts, first, count_from(first), whole);
            });
}

void emit_to_range(const ir::QuantiseToRange& op, const ir::Node& node, Emission& steps) {
  const ir::ValueId x = node.inputs[ir::QuantiseToRange::X];
  const Shape& shape = steps.shape(x);
  if (shape.elements() == 0) {
    emit_reference(node, steps);
    return;
  }
  const size_t ranges = steps.shape(node.outputs[1]).elements();
  // Any order will do in which the ranges follow each other.
  const size_t leading = op.first_axis == 0 ? 0 : (op.first_axis + shape.rank()) % shape.rank();
  ir::AxisOrder order = ir::row_major_order(leading);
  for (const size_t axis : ir::order_of(shape, steps.input(x).strides)) {
    if (axis >= leading) {
      order.push_back(axis);
    }
  }
  const kernels::CodeKernels& all = steps.isa().elementwise().codes;
  const RangeQuantiser quantiser = {op,
                                    &all,
                                    all.quantise(op.dtype),
                                    steps.input(x, order),
                                    steps.output(node.outputs[0], order),
                                    steps.dense_output(node.outputs[1]),
                                    steps.dense_output(node.outputs[2]),
                                    shape.elements() / ranges};
  constexpr size_t shortest_part = 8192;
  const size_t parts =
      std::min(quantiser.length / shortest_part, divide_up(4 * steps.workers(), ranges));
  if (parts > 1 && steps.workers() > 1) {
    emit_in_parts(steps, quantiser, ranges, parts);
    return;
  }
  steps.add_by_rows({"quantise to range"},
                    std::array{quantiser.x, quantiser.codes, quantiser.scales, quantiser.zeros},
                    ranges, quantiser.length,
                    [=](size_t first, size_t count) { quantiser.write_whole(first, count); });
}

}  // namespace

Emitter lower(const ir::Quantise& op, const ir::Node& node, Compilation& compilation) {
  const ScaledMap map = {"quantise", compilation.isa.elementwise().codes.quantise(op.dtype),
                         op.dtype, feeds_convolution(node, compilation.graph)};
  return [&op, &node, map](Emission& steps) { emit_scaled(op, map, node, steps); };
}

Emitter lower(const ir::Dequantise& op, const ir::Node& node, Compilation& /*compilation*/) {
  return [&op, &node](Emission& steps) {
    const DType codes = steps.type(node.inputs[ir::Dequantise::X]).dtype;
    emit_scaled(op, {"dequantise", steps.isa().elementwise().codes.dequantise(codes), codes}, node,
                steps);
  };
}

Emitter lower(const ir::QuantiseToRange& op, const ir::Node& node, Compilation& /*compilation*/) {
  return [&op, &node](Emission& steps) { emit_to_range(op, node, steps); };
}

}  // namespace idaten::lowering
