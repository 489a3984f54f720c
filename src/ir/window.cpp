#include "ir/window.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/narrowing.h"

namespace idaten::ir {
namespace {

// Products of two numbers below this, and sums of a few of those, fit in 64 bits. Sums also fit
// in the ptrdiff_t of a kernel.
constexpr int64_t largest = int64_t{1} << (sizeof(ptrdiff_t) == 8 ? 30 : 28);

template <typename Integer>
int64_t bounded(Integer value, std::string_view name, int64_t least = 0) {
  if (std::cmp_less(value, least) || std::cmp_greater(value, largest)) {
    fail(ErrorCode::InvalidArgument, "a window's {} is {}; it must be from {} to {}", name, value,
         least, largest);
  }
  return static_cast<int64_t>(value);
}

// How many positions the window covers.
int64_t checked_span(const WindowAxis& axis) {
  bounded(axis.stride, "stride", 1);
  bounded(axis.pad_before, "padding");
  bounded(axis.pad_after, "padding");
  const int64_t span =
      (bounded(axis.size, "size", 1) - 1) * bounded(axis.dilation, "dilation", 1) + 1;
  return sizeof(ptrdiff_t) == 8 ? span : bounded(span, "span");
}

void split_padding(int64_t total, bool more_after, WindowAxis& axis) {
  const int64_t half = total >> 1;
  axis.pad_before = more_after ? half : total - half;
  axis.pad_after = total - axis.pad_before;
}

}  // namespace

PlacedAxis place_window(const Window& window, size_t axis, size_t input) {
  PlacedAxis placed = {window.axes[axis], input, 0};
  const int64_t span = checked_span(placed);
  const int64_t extent = bounded(input, "input");
  const auto stride = static_cast<int64_t>(placed.stride);
  if (window.padding != Padding::Explicit) {
    placed.output = divide_up(input, placed.stride);
    const int64_t reach = (static_cast<int64_t>(placed.output) - 1) * stride + span;
    split_padding(std::max<int64_t>(reach - extent, 0), window.padding == Padding::SameUpper,
                  placed);
    return placed;
  }
  const int64_t room =
      extent + placed.pad_before + placed.pad_after - span + (window.ceil_mode ? stride - 1 : 0);
  if (room < 0) {
    fail(ErrorCode::InvalidArgument, "a window of {} does not fit a padded input of {}", span,
         extent + placed.pad_before + placed.pad_after);
  }
  // Rounding up adds no window that would start in the padding after the input.
  const bool starts_outside =
      window.ceil_mode && room / stride * stride >= extent + placed.pad_before;
  placed.output = static_cast<size_t>(room / stride + (starts_outside ? 0 : 1));
  return placed;
}

PlacedAxis place_window(const Convolution& op, size_t axis, size_t input) {
  if (!op.transposed) {
    return place_window(op.window, axis, input);
  }
  PlacedAxis placed = {op.window.axes[axis], input, 0};
  const int64_t span = checked_span(placed);
  const auto stride = static_cast<int64_t>(placed.stride);
  const int64_t full =
      (bounded(input, "input") - 1) * stride + span +
      (op.output_padding.empty() ? 0 : bounded(op.output_padding[axis], "padding"));
  if (!op.output_extents.empty() || op.window.padding != Padding::Explicit) {
    const int64_t wanted = op.output_extents.empty() ? bounded(input, "input") * stride
                                                     : bounded(op.output_extents[axis], "output");
    // An output larger than the taps reach grows at its end.
    split_padding(std::max<int64_t>(full - wanted, 0), op.window.padding == Padding::SameUpper,
                  placed);
    placed.pad_after = full - wanted - placed.pad_before;
  }
  const int64_t output = full - placed.pad_before - placed.pad_after;
  if (output < 0) {
    fail(ErrorCode::InvalidArgument, "the padding is more than the {} outputs of the window", full);
  }
  placed.output = checked_size(output);
  return placed;
}

}  // namespace idaten::ir
