// Operators on images [N, C, spatial axes...]. That is their logical shape; in memory the kernels
// keep the channels last. Attributes mean what ONNX's do.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/functions.h"

namespace idaten::ir {

enum class Padding { Explicit, SameUpper, SameLower };

// How a window moves along one spatial axis.
struct WindowAxis {
  size_t size = 1;
  size_t stride = 1;
  size_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;
};

struct Window {
  std::vector<WindowAxis> axes;
  Padding padding = Padding::Explicit;
  bool ceil_mode = false;
};

// The weight is [outputs, C / groups, window...], or [C, outputs / groups, window...] if
// transposed. The bias and the residual, which has the result's shape, are optional.
struct Convolution {
  enum Input { X, Weight, Bias, Residual };
  Window window;
  size_t groups = 1;
  Epilogue epilogue;
  bool transposed = false;
  // Of a transposed one, for each spatial axis; either may be empty.
  std::vector<size_t> output_padding;
  std::vector<size_t> output_extents;
};

enum class PoolKind {
  Average,
  AverageWithPadding,  // Padding counts as zeros.
  Maximum,
  ArgMaximum,  // Also gives each maximum's row-major index into all of x, as i64.
};

struct Pool {
  enum Input { X };
  PoolKind kind;
  Window window;
};

// Puts each value where ArgMaximum found it, among zeros. The extents are optional.
struct Unpool {
  enum Input { X, Indices, Extents };
  Window window;
};

enum class Interpolation { Nearest, Linear, Cubic };
enum class Coordinates {
  HalfPixel,
  HalfPixelSymmetric,
  PytorchHalfPixel,
  AlignCorners,
  Asymmetric,
  TfHalfPixelForNearest,
  Crop
};
enum class Rounding { HalfDown, HalfUp, Floor, Ceil };
enum class AspectRatio { Stretch, NotLarger, NotSmaller };

// Takes scales or sizes; the other, and the region, may be absent or empty.
struct Resize {
  enum Input { X, Region, Scales, Sizes };
  Interpolation interpolation = Interpolation::Nearest;
  Coordinates coordinates = Coordinates::HalfPixel;
  Rounding rounding = Rounding::HalfDown;
  AspectRatio aspect_ratio = AspectRatio::Stretch;
  std::vector<int64_t> axes;  // Empty for all.
  float cubic_coefficient = -0.75F;
  bool exclude_outside = false;
  bool antialias = false;
  float outside_value = 0;
};

enum class Border { Zeros, Edge, Reflect };

struct GridSample {
  enum Input { X, Grid };
  Interpolation interpolation = Interpolation::Linear;
  Border border = Border::Zeros;
  bool align_corners = false;
};

}  // namespace idaten::ir
