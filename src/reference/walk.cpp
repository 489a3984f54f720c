#include "reference/walk.h"

namespace idaten::reference {

Walk::Walk(const Shape& shape, std::initializer_list<ir::Strides> layouts) {
  if (std::ranges::count(shape, 0) != 0) {
    axes_[0].extent = 0;
    return;
  }
  for (size_t axis = shape.rank(); axis-- > 0;) {
    if (shape[axis] == 1) {
      continue;
    }
    Offsets step{};
    std::ranges::transform(layouts, step.begin(),
                           [&](const ir::Strides& strides) { return strides[axis]; });
    if (rank_ > 0) {
      Axis& inner = axes_[rank_ - 1];
      Offsets end{};
      move(end, inner.step, static_cast<ptrdiff_t>(inner.extent));
      if (step == end) {
        inner.extent *= shape[axis];
        continue;
      }
    }
    axes_[rank_++] = {shape[axis], step};
  }
}

Shape axes_between(const Shape& shape, size_t begin, size_t end) {
  Shape part;
  for (size_t axis = begin; axis < end; ++axis) {
    part.push_back(shape[axis]);
  }
  return part;
}

ir::Strides repeating(const Shape& from, const Shape& to) {
  return ir::broadcast_strides(from, ir::dense_strides(from), to);
}

size_t axis_of(const Shape& shape, int64_t axis) {
  return static_cast<size_t>(axis) + (axis < 0 ? shape.rank() : 0);
}

Lines lines_along(const Shape& shape, int64_t axis) {
  const size_t along = axis_of(shape, axis);
  return {axes_between(shape, 0, along).elements(), shape[along], shape.elements(along + 1)};
}

}  // namespace idaten::reference
