#include "ir/resize.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace idaten::ir {
namespace {

void require(bool condition, std::string_view need) {
  if (!condition) {
    fail(ErrorCode::InvalidArgument, "resize needs {}", need);
  }
}

size_t count_of(const TensorView* tensor) {
  return tensor == nullptr ? 0 : tensor->size();
}

void scale_axis(ResizedAxis& axis, double scale, double rounding) {
  require(scale > 0, "scales that are positive");
  axis.scale = scale;
  axis.output = axis.input;
  if (axis.input != dynamic && scale != 1) {
    // In f32, as ONNX's shape inference has it.
    const double extent = std::floor(static_cast<float>(scale * axis.input) + rounding);
    require(extent <= INT32_MAX, "scales that give a possible size");
    axis.output = static_cast<size_t>(extent);
  }
}

}  // namespace

double ResizedAxis::source(Coordinates coordinates, size_t index) const {
  if (scale == 1 && coordinates != Coordinates::Crop) {
    return static_cast<double>(index);
  }
  const double half_pixel = (index + 0.5) / scale - 0.5;
  const double last = static_cast<double>(input) - 1;
  const double corner_to_corner = output > 1 ? index * last / (output - 1) : 0;
  switch (coordinates) {
    case Coordinates::HalfPixelSymmetric:
      return half_pixel + input / 2.0 * (1 - output / (scale * input));
    case Coordinates::PytorchHalfPixel:
      return output > 1 ? half_pixel : 0;
    case Coordinates::AlignCorners:
      return corner_to_corner;
    case Coordinates::Asymmetric:
      return index / scale;
    case Coordinates::TfHalfPixelForNearest:
      return (index + 0.5) / scale;
    case Coordinates::Crop:
      return region_start * last +
             (region_end - region_start) * (output > 1 ? corner_to_corner : last / 2);
    default:
      return half_pixel;
  }
}

size_t ResizedAxis::nearest(const Resize& op, size_t index) const {
  // In f32, so that a position which is whole but for rounding counts as whole.
  const auto position = static_cast<float>(source(op.coordinates, index));
  const float rounded = op.rounding == Rounding::HalfDown ? std::ceil(position - 0.5F)
                        : op.rounding == Rounding::HalfUp ? std::floor(position + 0.5F)
                        : op.rounding == Rounding::Floor  ? std::floor(position)
                                                          : std::ceil(position);
  return std::min(convert_scalar<size_t>(rounded), input - 1);
}

ResizedAxes place_resize(const Resize& op, const Shape& x, const TensorView* region,
                         const TensorView* scales, const TensorView* sizes) {
  const size_t count = op.axes.empty() ? x.rank() : op.axes.size();
  const bool by_scale = count_of(sizes) == 0;
  require(count_of(by_scale ? scales : sizes) == count, "a scale or a size for each axis");
  const bool crops = op.coordinates == Coordinates::Crop;
  require(!crops || count_of(region) == 2 * count, "a start and an end for each axis");

  ResizedAxes axes{};
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    axes[axis] = {x[axis], x[axis]};
  }
  const auto listed = [&](size_t index) -> ResizedAxis& {
    const auto rank = static_cast<int64_t>(x.rank());
    const int64_t axis = op.axes.empty() ? static_cast<int64_t>(index) : op.axes[index];
    require(axis >= -rank && axis < rank, "axes that its input has");
    require(std::ranges::count(op.axes, axis) + std::ranges::count(op.axes, axis - rank) <= 1,
            "each axis only once");
    return axes[(axis + rank) % rank];
  };
  double common = op.aspect_ratio == AspectRatio::NotLarger ? HUGE_VAL : 0;
  for (size_t index = 0; index < count; ++index) {
    ResizedAxis& axis = listed(index);
    if (crops) {
      axis.region_start = region->get<double>(index);
      axis.region_end = region->get<double>(count + index);
    }
    if (by_scale) {
      scale_axis(axis, scales->get<double>(index), 0);
      continue;
    }
    axis.output = sizes->get<size_t>(index);
    require(axis.output <= INT32_MAX && (axis.input != 0 || axis.output == 0), "possible sizes");
    axis.scale = axis.input == 0 ? 1 : static_cast<double>(axis.output) / axis.input;
    common = op.aspect_ratio == AspectRatio::NotLarger ? std::min(common, axis.scale)
                                                       : std::max(common, axis.scale);
  }
  for (size_t index = 0; index < count && !by_scale && op.aspect_ratio != AspectRatio::Stretch;
       ++index) {
    if (x.is_fixed()) {
      scale_axis(listed(index), common, 0.5);
    } else {
      listed(index).output = dynamic;
    }
  }
  return axes;
}

}  // namespace idaten::ir
