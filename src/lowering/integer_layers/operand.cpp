#include "lowering/integer_layers/operand.h"

namespace idaten::lowering::integer_layers {
namespace {

Operand one_row(const Runs& x, size_t pixels) {
  return {{1, {{}, 1, 1}, {{}, pixels, pixels}}, {x, 0, 1, 0, x.stride}, {Item{}}};
}

Operand matrix_operand(const Layer& layer, Emission& steps) {
  const ir::ValueId id = layer.input(Role::X);
  const Shape& shape = steps.shape(id);
  const Shape& weight = steps.shape(layer.input(Role::Weight));
  const ir::AxisOrder order = ir::row_major_order(shape.rank());
  if (shape.rank() == 1 || matrices_in(layer, weight) == 1) {
    Operand operand = one_row(steps.input_runs(id, order), shape.elements() / shape.back());
    operand.geometry.images = matrices_in(layer, weight);
    for (size_t matrix = 1; matrix < operand.geometry.images; ++matrix) {
      operand.items.push_back({0, 0, matrix});
    }
    return operand;
  }
  Tensor x = steps.input(id);
  if (x.strides[shape.rank() - 1] != 1) {
    x = steps.input_runs(id, order);
  }
  const Shape& result = steps.shape(layer.node.output());
  const auto offset = [&](size_t matrix, const Shape& from, const ir::Strides& strides) {
    ir::Strides spread{};
    for (size_t axis = 0; axis + 2 < from.rank(); ++axis) {
      spread[result.rank() - from.rank() + axis] = from[axis] == 1 ? 0 : strides[axis];
    }
    return offset_of(matrix, result, spread);
  };
  Operand operand = one_row({x, x.strides[shape.rank() - 2]}, shape[shape.rank() - 2]);
  operand.items.resize(operand.geometry.images = matrices_in(layer, result));
  for (size_t matrix = 0; matrix < operand.items.size(); ++matrix) {
    operand.items[matrix] = {
        offset(matrix, shape, x.strides),
        offset(matrix, shape, ir::dense_strides(shape)) / shape.back(),
        offset(matrix, weight, ir::dense_strides(weight)) / weight.elements(weight.rank() - 2)};
  }
  return operand;
}

Operand image_operand(const Layer& layer, Emission& steps) {
  const Geometry geometry = Geometry::of(layer, steps);
  const auto is_uniform = [&](Role role) {
    return layer.input(role) == ir::absent || steps.shape(layer.input(role)).elements() == 1;
  };
  if (convolution::keeps_pixels(geometry.rows, geometry.columns) && is_uniform(Role::XScale) &&
      is_uniform(Role::XZero)) {
    const ir::ValueId id = layer.input(Role::X);
    return one_row(steps.input_runs(id, ir::channels_last_order(steps.shape(id).rank())),
                   geometry.output_pixels());
  }
  Operand operand = {geometry, Image::of(layer, steps)};
  for (size_t image = 0; image < geometry.images; ++image) {
    operand.items.push_back({static_cast<ptrdiff_t>(image) * operand.x.image_step, image, 0});
  }
  return operand;
}

}  // namespace

size_t matrices_in(const Layer& layer, const Shape& weight) {
  return layer.convolution == nullptr ? weight.elements() / weight.elements(weight.rank() - 2) : 1;
}

ptrdiff_t offset_of(size_t matrix, const Shape& shape, const ir::Strides& strides) {
  ptrdiff_t offset = 0;
  for (size_t axis = shape.rank() - 2; axis-- > 0; matrix /= shape[axis]) {
    offset += static_cast<ptrdiff_t>(matrix % shape[axis]) * strides[axis];
  }
  return offset;
}

Operand Operand::of(const Layer& layer, Emission& steps) {
  return layer.convolution == nullptr ? matrix_operand(layer, steps) : image_operand(layer, steps);
}

}  // namespace idaten::lowering::integer_layers
