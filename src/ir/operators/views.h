// Operators that only see their first input's elements differently. Their other inputs are vectors
// of integers.
#pragma once

#include <cstddef>
#include <vector>

namespace idaten::ir {

// An extent of -1 takes what is left; one of 0 keeps the input's, unless zero is allowed.
struct Reshape {
  enum Input { X, Extents };
  bool allow_zero = false;
};

// Without the optional axes, it removes every axis of extent 1.
struct Squeeze {
  enum Input { X, Axes };
};

// The axes are places in the result.
struct Unsqueeze {
  enum Input { X, Axes };
};

// Axis i of the result is axis permutation[i] of x. An empty one reverses the axes.
struct Transpose {
  enum Input { X };
  std::vector<size_t> permutation;
};

// As in Python: bounds may be negative, and are clipped. Axes and steps are optional.
struct Slice {
  enum Input { X, Starts, Ends, Axes, Steps };
};

// Broadcasts x and the extents against each other.
struct Expand {
  enum Input { X, Extents };
};

}  // namespace idaten::ir
