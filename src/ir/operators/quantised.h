// Operators on codes: integers that stand for the real numbers scale * (code - zero). Front ends
// put Quantise and Dequantise around f32 operators, and passes fold them into the others here.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/coding.h"
#include "base/functions.h"
#include "ir/operators/image.h"

namespace idaten::ir {

// An f32 scale and an optional zero, which has the codes' dtype. Each is one element, a vector
// along `axis`, or of x's rank with an element for every `block` along that axis.
struct Scaled {
  enum Input { X, Scale, Zero };
  int64_t axis = 1;
  size_t block = 0;
};

// x / scale, rounded to even, plus the zero, and saturated. NaN gives the zero.
struct Quantise : Scaled {
  DType dtype = DType::I8;
};

struct Dequantise : Scaled {};

// Quantises f32 x with the scale and zero that just cover its range, and the number 0. There is a
// pair for each index of the axes before `first_axis`. It gives the codes, the scales and the
// zeros; those two have x's rank, with an extent of 1 from that axis on. A NaN makes its scale NaN.
struct QuantiseToRange {
  enum Input { X };
  DType dtype;  // i8 or u8.
  int64_t first_axis = 0;
  bool symmetric = false;  // The codes are within 127 of the dtype's middle, which is the zero.
};

// The entry of a table of 256 for each i8 or u8, counting from the lowest.
struct LookUp {
  enum Input { X, Table };
};

// An f32 operator between Dequantise and Quantise nodes, whose result is clamped on the way.
template <typename Op>
struct Coded {
  Op op;
  Coding x;
  Coding right;  // Of a Binary.
  Coding result;
  float low = -__builtin_inff();
  float high = __builtin_inff();
};

// A layer that sums (x - x zero) (weight - weight zero) exactly, for i8 or u8 on either side. An
// i32 bias joins those sums, which wrap at 32 bits. They are multiplied by both scales, an f32 bias
// is added, and the epilogue follows. An i32 result is the bare sums.
//
// All but x and the weight are optional. X's scale and zero have one element, or one for each row
// or image. The weight's have one element, or like the bias one for each output channel.
struct IntegerLayer {
  enum Input { X, Weight, Bias, Residual, XScale, XZero, WeightScale, WeightZero };
  Coding activated;  // What the epilogue rounds to before it adds a residual.
  Coding residual;
  Coding result;
};

// x [..., rows, depth] times the transpose of a weight [..., columns, depth], which need not be a
// constant. Leading axes broadcast, and x may be a vector.
struct IntegerLinear : IntegerLayer {
  Epilogue epilogue;
};

// Padding stands for the number 0.
struct IntegerConvolution : IntegerLayer {
  Convolution convolution;
};

}  // namespace idaten::ir
