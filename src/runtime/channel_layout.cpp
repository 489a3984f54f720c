#include "runtime/channel_layout.h"

#include <algorithm>

#include "base/error.h"

namespace idaten::runtime {
namespace {

// A tensor whose channels fill the stride.
struct Widened {
  ir::TensorType type;
  size_t axis;
};

Widened widen(const ChannelLayout& layout, ir::TensorType type) {
  const auto rank = static_cast<int64_t>(type.shape.rank());
  if (layout.axis < -rank || layout.axis >= rank) {
    fail(ErrorCode::InvalidArgument, "the shape {} has no axis {} to hold channels",
         type.shape.to_string(), layout.axis);
  }
  const auto axis = static_cast<size_t>((layout.axis + rank) % rank);
  if (layout.stride != 0 && layout.stride < type.shape[axis]) {
    fail(ErrorCode::InvalidArgument, "a channel stride of {} is less than the {} channels",
         layout.stride, type.shape[axis]);
  }
  type.shape[axis] = std::max(type.shape[axis], layout.stride);
  if (layout.stride > PTRDIFF_MAX || type.bytes() > PTRDIFF_MAX) {
    fail(ErrorCode::InvalidArgument, "a channel stride of {} overflows", layout.stride);
  }
  return {type, axis};
}

}  // namespace

ir::Strides ChannelLayout::strides(const ir::TensorType& type) const {
  if (is_default()) {
    return ir::dense_strides(type.shape);
  }
  const Widened wide = widen(*this, type);
  ir::AxisOrder order = ir::row_major_order(type.shape.rank());
  for (size_t place = wide.axis; place + 1 < order.rank(); ++place) {
    std::swap(order[place], order[place + 1]);
  }
  return ir::dense_strides(wide.type.shape, order);
}

size_t ChannelLayout::bytes(const ir::TensorType& type) const {
  if (is_default() || type.bytes() == 0) {
    return type.bytes();
  }
  const Widened wide = widen(*this, type);
  const size_t gap = wide.type.shape[wide.axis] - type.shape[wide.axis];
  return wide.type.bytes() - gap * size_of(type.dtype);
}

}  // namespace idaten::runtime
