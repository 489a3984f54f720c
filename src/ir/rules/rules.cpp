#include "ir/rules/rules.h"

namespace idaten::ir {

const Shape& Inputs::shape(size_t input) const {
  if (!operands_[input].type->shape.is_ranked()) {
    throw NotYetKnown();
  }
  return operands_[input].type->shape;
}

const Shape& Inputs::shape(size_t input, size_t rank) const {
  expect(input, Shape::filled(rank, dynamic));
  return shape(input);
}

TensorView Inputs::value(size_t input) const {
  if (!is_known(input)) {
    throw NotYetKnown();
  }
  return operands_[input].value->view();
}

std::vector<int64_t> Inputs::integers(size_t input) const {
  expect_indices(input);
  return has(input) ? value(input).to_vector<int64_t>() : std::vector<int64_t>();
}

size_t Inputs::axis(int64_t axis, size_t rank) const {
  const auto count = static_cast<int64_t>(rank);
  require(axis >= -count && axis < count, "an axis of a tensor of rank {}, not {}", rank, axis);
  return static_cast<size_t>(axis < 0 ? axis + count : axis);
}

Shape Inputs::broadcast(const Shape& first, const Shape& second) const {
  Shape out = first.rank() >= second.rank() ? first : second;
  const Shape& other = first.rank() >= second.rank() ? second : first;
  for (size_t axis = 0; axis < other.rank(); ++axis) {
    size_t& extent = out[out.rank() - other.rank() + axis];
    if (extent == 1 || (extent == dynamic && other[axis] != 1)) {
      extent = other[axis];
    } else if (other[axis] != extent && other[axis] != 1 && other[axis] != dynamic) {
      require(false, "shapes that broadcast, not {} and {}", first.to_string(), second.to_string());
    }
  }
  return out;
}

void Inputs::expect(size_t input, const Shape& wanted) const {
  if (has(input) && !operands_[input].type->shape.matches(wanted)) {
    require(false, "its input {} to have the shape {}, not {}", schema_.input(input).name,
            wanted.to_string(), operands_[input].type->shape.to_string());
  }
}

void Inputs::expect(size_t input, DType wanted) const {
  if (has(input)) {
    require(dtype(input) == wanted, "its input {} to be {}, not {}", schema_.input(input).name,
            name_of(wanted), name_of(dtype(input)));
  }
}

void Inputs::expect_indices(size_t input) const {
  if (has(input) && dtype(input) != DType::I32) {
    expect(input, DType::I64);
  }
}

}  // namespace idaten::ir
