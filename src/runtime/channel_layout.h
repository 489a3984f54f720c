// How a caller's tensor lies in its buffer, in terms that hold for every shape.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ir/layout.h"
#include "ir/tensor.h"

namespace idaten::runtime {

// One axis is innermost, and the others keep their order. The default is row-major.
struct ChannelLayout {
  int64_t axis = -1;
  size_t stride = 0;  // In elements, from one run of channels to the next; 0 leaves no gaps.

  bool is_default() const { return axis == -1 && stride == 0; }
  bool operator==(const ChannelLayout&) const = default;

  // Both throw if the tensor has no such axis, has more channels than the stride, or overflows.
  ir::Strides strides(const ir::TensorType& type) const;
  // Up to the last element: no gap has to follow it.
  size_t bytes(const ir::TensorType& type) const;
};

}  // namespace idaten::runtime
