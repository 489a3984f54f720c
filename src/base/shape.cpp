#include "base/shape.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"

namespace idaten {

Shape::Shape(std::initializer_list<size_t> extents) {
  for (const size_t extent : extents) {
    push_back(extent);
  }
}

Shape Shape::unranked() {
  Shape shape;
  shape.ranked_ = false;
  return shape;
}

Shape Shape::filled(size_t rank, size_t extent) {
  Shape shape;
  while (shape.rank() < rank) {
    shape.push_back(extent);
  }
  return shape;
}

bool Shape::is_fixed() const {
  return ranked_ && std::ranges::count(*this, dynamic) == 0;
}

void Shape::push_back(size_t extent) {
  if (rank_ == max_rank) {
    fail(ErrorCode::Unsupported, "a tensor has more than {} dimensions", max_rank);
  }
  extents_[rank_++] = extent;
}

size_t Shape::elements(size_t first_axis) const {
  size_t product = ranked_ ? 1 : dynamic;
  for (size_t axis = first_axis; axis < rank_; ++axis) {
    if (extents_[axis] == dynamic) {
      return dynamic;
    }
    product = checked_multiply(product, extents_[axis]);
  }
  return product;
}

bool Shape::matches(const Shape& other) const {
  return !ranked_ || !other.ranked_ || std::ranges::equal(*this, other, [](size_t a, size_t b) {
    return a == b || a == dynamic || b == dynamic;
  });
}

std::string Shape::to_string() const {
  std::string text = ranked_ ? "[" : "[...";
  for (size_t axis = 0; axis < rank_; ++axis) {
    text += axis == 0 ? "" : ", ";
    text += extents_[axis] == dynamic ? "?" : std::to_string(extents_[axis]);
  }
  return text + "]";
}

}  // namespace idaten
