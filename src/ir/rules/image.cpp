#include "base/narrowing.h"
#include "ir/resize.h"
#include "ir/rules/rules.h"
#include "ir/window.h"

namespace idaten::ir {
namespace {

const Shape& image_shape(const Inputs& in, const Window& window) {
  in.require(!window.axes.empty(), "a window with at least one axis");
  return in.shape(0, window.axes.size() + 2);
}

// x with each spatial extent replaced by the window's output.
template <typename Geometry>
Shape windowed(const Geometry& geometry, Shape x) {
  for (size_t axis = 2; axis < x.rank(); ++axis) {
    if (x[axis] != dynamic) {
      x[axis] = place_window(geometry, axis - 2, x[axis]).output;
    }
  }
  return x;
}

}  // namespace

void infer_convolved_shape(const Convolution& op, const Inputs& in, Shape& shape) {
  const size_t spatial = op.window.axes.size();
  Shape weight = {dynamic, dynamic};
  for (const WindowAxis& axis : op.window.axes) {
    weight.push_back(axis.size);
  }
  for (const size_t count : {op.output_padding.size(), op.output_extents.size()}) {
    in.require(count == 0 || count == spatial, "output sizes for each of {} axes", spatial);
  }
  in.expect(Convolution::Weight, weight);
  shape = Shape::filled(spatial + 2, dynamic);
  weight = in.shape(Convolution::Weight);
  if (!weight.is_fixed()) {
    return;
  }
  in.require(weight.elements() != 0, "a weight that is not empty, but its shape is {}",
             weight.to_string());
  in.require(op.groups > 0 && weight[0] % op.groups == 0,
             "a number of groups that divides its {} {} channels, not {}", weight[0],
             op.transposed ? "input" : "output", op.groups);
  const size_t channels = shape[1] = op.transposed ? weight[1] * op.groups : weight[0];
  in.expect(Convolution::Bias, {channels});
  Shape x = Shape::filled(spatial + 2, dynamic);
  x[1] = op.transposed ? weight[0] : weight[1] * op.groups;
  in.expect(Convolution::X, x);
  shape = windowed(op, image_shape(in, op.window));
  shape[1] = channels;
}

template <>
Schema describe<Convolution>() {
  return {"convolution",
          {{"x"}, {"weight"}, {"bias", Role::Data, optional}, {"residual", Role::Data, optional}}};
}

template <>
void infer(const Convolution& op, const Inputs& in, Results& out) {
  in.require(is_float(in.dtype(Convolution::X)), "floats");
  // Passes give a 16-bit layer f32 constants, because only those can be stored and packed.
  for (const size_t input : {Convolution::Weight, Convolution::Bias}) {
    if (in.has(input) &&
        (size_of(in.dtype(Convolution::X)) != 2 || in.dtype(input) != DType::F32)) {
      in.expect(input, in.dtype(Convolution::X));
    }
  }
  in.expect(Convolution::Residual, in.dtype(Convolution::X));
  infer_convolved_shape(op, in, out[0].shape);
  in.expect(Convolution::Residual, out[0].shape);
}

template <>
Schema describe<Pool>() {
  return {"pool", {{"x"}}};
}

template <>
void infer(const Pool& op, const Inputs& in, Results& out) {
  if (op.kind == PoolKind::ArgMaximum) {
    out.push_back({DType::I64, Shape::unranked()});
  }
  out.back().shape = out[0].shape = windowed(op.window, image_shape(in, op.window));
}

template <>
Schema describe<Unpool>() {
  return {"unpool", {{"x"}, {"indices"}, {"extents", Role::Shape, optional}}};
}

template <>
void infer(const Unpool& op, const Inputs& in, Results& out) {
  const Shape& x = image_shape(in, op.window);
  in.expect_indices(Unpool::Indices);
  in.expect(Unpool::Indices, x);
  in.expect(Unpool::Extents, {x.rank()});
  out[0].shape = Shape::filled(x.rank(), dynamic);
  const std::vector<int64_t> extents = in.integers(Unpool::Extents);
  out[0].shape = windowed(Convolution{.window = op.window, .transposed = true}, x);
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    in.require(extents[axis] >= 0, "extents that are not negative, not {}", extents[axis]);
    out[0].shape[axis] = checked_size(extents[axis]);
  }
}

template <>
Schema describe<Resize>() {
  return {"resize",
          {{"x"},
           {"region", Role::Shape, optional},
           {"scales", Role::Shape, optional},
           {"sizes", Role::Shape, optional}}};
}

template <>
void infer(const Resize& op, const Inputs& in, Results& out) {
  const Shape& x = in.shape(Resize::X);
  out[0].shape = Shape::filled(x.rank(), dynamic);
  const auto given = [&](size_t input) {
    return in.has(input) ? in.value(input) : TensorView{{DType::F32, {0}}};
  };
  const TensorView region = given(Resize::Region);
  const TensorView scales = given(Resize::Scales);
  const TensorView sizes = given(Resize::Sizes);
  const ResizedAxes axes = place_resize(op, x, &region, &scales, &sizes);
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    out[0].shape[axis] = axes[axis].output;
  }
}

template <>
Schema describe<GridSample>() {
  return {"grid_sample", {{"x"}, {"grid"}}};
}

template <>
void infer(const GridSample& /*op*/, const Inputs& in, Results& out) {
  const Shape& x = in.shape(GridSample::X);
  in.require(x.rank() > 2, "an image with at least one spatial axis");
  Shape grid = Shape::filled(x.rank(), dynamic);
  grid[0] = x[0];
  grid.back() = x.rank() - 2;
  in.expect(GridSample::Grid, grid);
  grid = in.shape(GridSample::Grid);
  out[0].shape = x;
  for (size_t axis = 2; axis < x.rank(); ++axis) {
    in.require(x[axis] != 0, "an image that is not empty");
    out[0].shape[axis] = grid[axis - 1];
  }
}

}  // namespace idaten::ir
