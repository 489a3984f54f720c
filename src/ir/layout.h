// Where a tensor's elements lie in memory. Shapes are logical, so transposing, slicing and
// broadcasting only change strides, and an [N, C, H, W] image may well have its channels last.
#pragma once

#include <array>
#include <cstddef>
#include <optional>

#include "base/shape.h"

namespace idaten::ir {

// In elements. Zero repeats an element, and a negative one runs backwards.
using Strides = std::array<ptrdiff_t, Shape::max_rank>;

struct Layout {
  ptrdiff_t offset = 0;  // Of the first element.
  Strides strides{};
};

// The axes from the outermost in memory to the innermost.
using AxisOrder = Shape;

AxisOrder row_major_order(size_t rank);
// Axis 1 goes innermost: N, H, W, C.
AxisOrder channels_last_order(size_t rank);
// The order that these strides have. Axes that they leave open keep their places.
AxisOrder order_of(const Shape& shape, const Strides& strides);

Strides dense_strides(const Shape& shape, const AxisOrder& order);
Strides dense_strides(const Shape& shape);

// Whether the strides are those of `order` with no gaps. An axis of extent 1 may have any stride.
bool is_dense(const Shape& shape, const Strides& strides, const AxisOrder& order);
// The same, but runs of the `inner_axes` innermost axes may lie any one distance apart, which is
// returned. For an image with its channels last that is the channel stride.
std::optional<ptrdiff_t> run_stride(const Shape& shape, const Strides& strides,
                                    const AxisOrder& order, size_t inner_axes = 1);

// The strides that give the same elements another shape, if there are any.
std::optional<Strides> reshaped_strides(const Shape& from, const Strides& strides, const Shape& to);
Strides broadcast_strides(const Shape& from, const Strides& strides, const Shape& to);

}  // namespace idaten::ir
