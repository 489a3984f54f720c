// Operators that move, pick or count elements of any dtype. Indices are i32 or i64, and a negative
// one counts from the end. The gathers and scatters mean what ONNX's of the same names do.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/functions.h"

namespace idaten::ir {

// The extents of x, as i64.
struct ShapeOf {
  enum Input { X };
};

// Its inputs are scalars of one dtype.
struct Range {
  enum Input { Start, Limit, Step };
};

// Of any number of inputs.
struct Concat {
  int64_t axis;
};

enum class PadMode { Constant, Reflect, Edge, Wrap };

// The amounts are those before each axis, then those after; negative ones crop. The value and the
// axes are optional.
struct Pad {
  enum Input { X, Amounts, Value, Axes };
  PadMode mode = PadMode::Constant;
};

struct Gather {
  enum Input { X, Indices };
  int64_t axis = 0;
};

struct GatherElements {
  enum Input { X, Indices };
  int64_t axis = 0;
};

struct GatherNd {
  enum Input { X, Indices };
  size_t batch_axes = 0;
};

// In both scatters an update replaces the element, or is combined with it by Add, Multiply,
// Minimum or Maximum.
struct ScatterElements {
  enum Input { X, Indices, Updates };
  int64_t axis = 0;
  std::optional<BinaryKind> combine;
};

struct ScatterNd {
  enum Input { X, Indices, Updates };
  std::optional<BinaryKind> combine;
};

// The coordinates of the elements that are not zero, as i64 [rank, count].
struct NonZero {
  enum Input { X };
};

// Gives the values in order, and their indices as i64. Among equals the lower index comes first.
struct TopK {
  enum Input { X, K };
  int64_t axis = -1;
  bool largest = true;
};

}  // namespace idaten::ir
