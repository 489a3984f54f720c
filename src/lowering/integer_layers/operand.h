// The x of a dense integer layer, as a batch of images. A linear layer is a pointwise convolution
// of one row, and a batch of matrices a batch of such images.
#pragma once

#include <vector>

#include "lowering/integer_layers/staging.h"

namespace idaten::lowering::integer_layers {

// Where one image of a batch finds its operands.
struct Item {
  ptrdiff_t input;
  size_t row;  // Of x's scales and zeros.
  size_t matrix;
};

struct Operand {
  Geometry geometry;
  Image x;
  std::vector<Item> items;

  static Operand of(const Layer& layer, Emission& steps);
};

size_t matrices_in(const Layer& layer, const Shape& weight);
// The offset of a matrix among the leading axes of a shape.
ptrdiff_t offset_of(size_t matrix, const Shape& shape, const ir::Strides& strides);

}  // namespace idaten::lowering::integer_layers
