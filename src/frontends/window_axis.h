// One axis of a convolution's or a pooling's window, from the numbers that a file gives.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/narrowing.h"
#include "frontends/refusals.h"
#include "ir/operators/image.h"

namespace idaten::frontends {

inline ir::WindowAxis window_axis(int64_t size, int64_t stride, int64_t dilation,
                                  int64_t pad_before = 0, int64_t pad_after = 0) {
  require(std::min({size, stride, dilation}) > 0, "positive sizes, strides and dilations");
  return {checked_size(size), checked_size(stride), checked_size(dilation), pad_before, pad_after};
}

}  // namespace idaten::frontends
