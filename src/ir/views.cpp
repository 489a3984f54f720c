#include "ir/views.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace idaten::ir {
namespace {

Layout sliced(std::span<const TensorView* const> inputs, Layout layout) {
  const Shape& shape = inputs[Slice::X]->shape();
  for (size_t index = 0; index < inputs[Slice::Starts]->size(); ++index) {
    const auto element = [&](size_t input, int64_t fallback) {
      return inputs[input] == nullptr ? fallback : inputs[input]->get<int64_t>(index);
    };
    const size_t axis = (element(Slice::Axes, index) + shape.rank()) % shape.rank();
    const int64_t step = element(Slice::Steps, 1);
    const AxisSlice slice =
        slice_axis(shape[axis], element(Slice::Starts, 0), element(Slice::Ends, 0), step);
    layout.offset += slice.count > 0 ? slice.first * layout.strides[axis] : 0;
    layout.strides[axis] *= slice.count > 1 ? step : 1;
  }
  return layout;
}

}  // namespace

AxisSlice slice_axis(size_t extent, int64_t start, int64_t end, int64_t step) {
  if (extent == 0) {
    return {0, 0};
  }
  const auto size = static_cast<int64_t>(extent);
  const auto clip = [&](int64_t bound, int64_t least) {
    return std::clamp(bound < 0 ? bound + size : bound, least, step > 0 ? size : size - 1);
  };
  const int64_t first = clip(start, 0);
  const int64_t length = step > 0 ? clip(end, 0) - first : first - clip(end, -1);
  const uint64_t stride = step > 0 ? step : -static_cast<uint64_t>(step);
  return {first, length > 0 ? static_cast<size_t>((length - 1) / stride + 1) : 0};
}

std::optional<Layout> view_layout(const Operator& op, std::span<const TensorView* const> inputs,
                                  const Layout& x, const Shape& result) {
  const Shape& shape = inputs[0]->shape();
  if (const auto* transpose = std::get_if<Transpose>(&op)) {
    Layout layout = {x.offset};
    for (size_t axis = 0; axis < shape.rank(); ++axis) {
      const std::vector<size_t>& from = transpose->permutation;
      layout.strides[axis] = x.strides[from.empty() ? shape.rank() - 1 - axis : from[axis]];
    }
    return layout;
  }
  if (std::holds_alternative<Slice>(op)) {
    return sliced(inputs, x);
  }
  if (std::holds_alternative<Expand>(op)) {
    return Layout{x.offset, broadcast_strides(shape, x.strides, result)};
  }
  const std::optional<Strides> strides = reshaped_strides(shape, x.strides, result);
  return strides ? std::optional(Layout{x.offset, *strides}) : std::nullopt;
}

}  // namespace idaten::ir
