// A window's geometry once the input's extents are known.
#pragma once

#include <cstddef>

#include "ir/operators/image.h"

namespace idaten::ir {

// Output o reads input o * stride + tap * dilation - pad_before, for each tap below `size`. In a
// transposed convolution it is input i that reaches output i * stride + tap * dilation -
// pad_before.
struct PlacedAxis : WindowAxis {
  size_t input;
  size_t output;
};

// Both work out automatic padding, and throw if the window cannot fit or a size overflows.
PlacedAxis place_window(const Window& window, size_t axis, size_t input);
PlacedAxis place_window(const Convolution& op, size_t axis, size_t input);

}  // namespace idaten::ir
