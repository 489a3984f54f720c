// Operators that sum or compare along axes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/functions.h"

namespace idaten::ir {

// Over the optional axes. With none, or an empty list, it reduces all axes, or none if so set.
struct Reduce {
  enum Input { X, Axes };
  ReduceKind kind;
  bool keep_axes = true;
  bool no_axes_means_none = false;
};

// The index of the largest or smallest element, as i64.
struct ArgReduce {
  enum Input { X };
  int64_t axis;
  bool largest = true;
  bool keep_axis = true;
  bool last_of_equals = false;
};

struct CumulativeSum {
  enum Input { X, Axis };
  bool exclusive = false;
  bool reverse = false;
};

struct Softmax {
  enum Input { X };
  int64_t axis = -1;
  bool logarithm = false;
};

// Over the last axis: layer norm if centred, else RMS norm. Scale and bias are optional vectors.
struct Norm {
  enum Input { X, Scale, Bias };
  bool centred;
  float epsilon;
};

// y = factor (residual + rms_norm(x) scale), for f32 x and a residual of the same shape.
struct ResidualNorm {
  enum Input { X, Scale, Residual };
  float epsilon;
  float factor = 1;
};

// Normalises each group of channels of each image of x [N, C, ...]. Scale and bias are [C].
struct GroupNorm {
  enum Input { X, Scale, Bias };
  size_t groups;  // 0 for one for each channel, which is instance norm.
  float epsilon;
};

}  // namespace idaten::ir
