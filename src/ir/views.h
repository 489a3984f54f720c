// The view operators as changes of layout, for the evaluator and the lowering alike.
#pragma once

#include <optional>
#include <span>
#include <type_traits>

#include "ir/layout.h"
#include "ir/operators.h"
#include "ir/tensor.h"

namespace idaten::ir {

template <typename Op>
concept ViewOperator =
    std::is_same_v<Op, Reshape> || std::is_same_v<Op, Squeeze> || std::is_same_v<Op, Unsqueeze> ||
    std::is_same_v<Op, Transpose> || std::is_same_v<Op, Slice> || std::is_same_v<Op, Expand>;

// The result's layout within x's memory. `inputs` passed the shape rule; x needs only its type.
// There is none for a reshape that x's strides do not allow, and always one if they are row-major.
std::optional<Layout> view_layout(const Operator& op, std::span<const TensorView* const> inputs,
                                  const Layout& x, const Shape& result);

// The elements that a slice takes from one axis.
struct AxisSlice {
  int64_t first;
  size_t count;
};
AxisSlice slice_axis(size_t extent, int64_t start, int64_t end, int64_t step);

}  // namespace idaten::ir
