#include "ir/layout.h"

#include <algorithm>
#include <cstdlib>

namespace idaten::ir {

AxisOrder row_major_order(size_t rank) {
  AxisOrder order;
  while (order.rank() < rank) {
    order.push_back(order.rank());
  }
  return order;
}

AxisOrder channels_last_order(size_t rank) {
  AxisOrder order = row_major_order(rank);
  for (size_t place = 1; place + 1 < rank; ++place) {
    std::swap(order[place], order[place + 1]);
  }
  return order;
}

AxisOrder order_of(const Shape& shape, const Strides& strides) {
  const auto is_open = [&](size_t axis) { return shape[axis] == 1 || strides[axis] == 0; };
  AxisOrder order = row_major_order(shape.rank());
  for (size_t outer = 0; outer < order.rank(); ++outer) {
    for (size_t inner = outer + 1; inner < order.rank(); ++inner) {
      if (!is_open(order[outer]) && !is_open(order[inner]) &&
          std::abs(strides[order[inner]]) > std::abs(strides[order[outer]])) {
        std::swap(order[outer], order[inner]);
      }
    }
  }
  return order;
}

Strides dense_strides(const Shape& shape, const AxisOrder& order) {
  Strides strides{};
  size_t stride = 1;
  for (size_t place = order.rank(); place-- > 0;) {
    strides[order[place]] = static_cast<ptrdiff_t>(stride);
    stride *= shape[order[place]];
  }
  return strides;
}

Strides dense_strides(const Shape& shape) {
  return dense_strides(shape, row_major_order(shape.rank()));
}

bool is_dense(const Shape& shape, const Strides& strides, const AxisOrder& order) {
  return run_stride(shape, strides, order, order.rank()).has_value();
}

std::optional<ptrdiff_t> run_stride(const Shape& shape, const Strides& strides,
                                    const AxisOrder& order, size_t inner_axes) {
  std::optional<ptrdiff_t> distance;
  ptrdiff_t expected = 1;
  for (size_t depth = 0; depth < order.rank(); ++depth) {
    const size_t axis = order[order.rank() - 1 - depth];
    if (shape[axis] == 1) {
      continue;
    }
    if (depth >= inner_axes && !distance) {
      distance = expected = strides[axis];
    }
    if (strides[axis] != expected) {
      return std::nullopt;
    }
    expected *= static_cast<ptrdiff_t>(shape[axis]);
  }
  return distance.value_or(expected);
}

std::optional<Strides> reshaped_strides(const Shape& from, const Strides& strides,
                                        const Shape& to) {
  if (from.elements() == 0) {
    return dense_strides(to);
  }
  // From the innermost axis out, new axes are cut from runs of evenly spaced elements.
  Strides result{};
  size_t next = from.rank();
  size_t run = 1;
  ptrdiff_t stride = 1;
  for (size_t axis = to.rank(); axis-- > 0;) {
    while (run % to[axis] != 0) {
      --next;
      if (run == 1 && from[next] != 1) {
        stride = strides[next];
      } else if (from[next] != 1 && strides[next] != stride * static_cast<ptrdiff_t>(run)) {
        return std::nullopt;
      }
      run *= from[next];
    }
    result[axis] = stride;
    stride *= static_cast<ptrdiff_t>(to[axis]);
    run /= to[axis];
  }
  return result;
}

Strides broadcast_strides(const Shape& from, const Strides& strides, const Shape& to) {
  Strides result{};
  for (size_t axis = 0; axis < from.rank(); ++axis) {
    result[to.rank() - from.rank() + axis] = from[axis] == 1 ? 0 : strides[axis];
  }
  return result;
}

}  // namespace idaten::ir
