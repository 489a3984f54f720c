// Where a Resize reads, once its input's extents are known.
#pragma once

#include <array>
#include <cstddef>

#include "ir/operators/image.h"
#include "ir/tensor.h"

namespace idaten::ir {

struct ResizedAxis {
  size_t input;
  size_t output;
  double scale = 1;
  double region_start = 0;
  double region_end = 1;

  // The position in the input that an output stands for.
  double source(Coordinates coordinates, size_t index) const;
  // The input that nearest-neighbour resizing reads.
  size_t nearest(const Resize& op, size_t index) const;
};

using ResizedAxes = std::array<ResizedAxis, Shape::max_rank>;

// The tensors may be null or empty. Extents may be dynamic. Throws if the arguments do not fit.
ResizedAxes place_resize(const Resize& op, const Shape& x, const TensorView* region,
                         const TensorView* scales, const TensorView* sizes);

}  // namespace idaten::ir
