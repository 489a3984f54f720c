#include "ir/rules/rules.h"

namespace idaten::ir {
namespace {

template <typename IsReduced>
Shape reduced(const Shape& x, bool keep, const IsReduced& is_reduced) {
  Shape shape;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (keep || !is_reduced(axis)) {
      shape.push_back(is_reduced(axis) ? 1 : x[axis]);
    }
  }
  return shape;
}

template <typename Op>
void expect_scale_and_bias(const Inputs& in, size_t width) {
  for (const size_t input : {Op::Scale, Op::Bias}) {
    in.expect(input, in.dtype(Op::X));
    in.expect(input, {width});
  }
}

}  // namespace

template <>
Schema describe<Reduce>() {
  return {"reduce", {{"x"}, {"axes", Role::Shape, optional}}};
}

template <>
void infer(const Reduce& op, const Inputs& in, Results& out) {
  const Shape& x = in.shape(Reduce::X);
  if (op.keep_axes) {
    out[0].shape = Shape::filled(x.rank(), dynamic);
  }
  std::vector<size_t> axes;
  for (const int64_t axis : in.integers(Reduce::Axes)) {
    axes.push_back(in.axis(axis, x.rank()));
  }
  out[0].shape = reduced(x, op.keep_axes, [&](size_t axis) {
    return axes.empty() ? !op.no_axes_means_none : std::ranges::count(axes, axis) != 0;
  });
}

template <>
Schema describe<ArgReduce>() {
  return {"arg_reduce", {{"x"}}};
}

template <>
void infer(const ArgReduce& op, const Inputs& in, Results& out) {
  out[0].dtype = DType::I64;
  const Shape& x = in.shape(ArgReduce::X);
  const size_t chosen = in.axis(op.axis, x.rank());
  in.require(x[chosen] != 0, "an axis that is not empty");
  out[0].shape = reduced(x, op.keep_axis, [&](size_t axis) { return axis == chosen; });
}

template <>
Schema describe<CumulativeSum>() {
  return {"cumulative_sum", {{"x"}, {"axis", Role::Shape}}};
}

template <>
void infer(const CumulativeSum& /*op*/, const Inputs& in, Results& out) {
  out[0].shape = in.shape(CumulativeSum::X);
  const std::vector<int64_t> axis = in.integers(CumulativeSum::Axis);
  in.require(axis.size() == 1, "one axis, not {}", axis.size());
  in.axis(axis[0], out[0].shape.rank());
}

template <>
Schema describe<Softmax>() {
  return {"softmax", {{"x"}}};
}

template <>
void infer(const Softmax& op, const Inputs& in, Results& out) {
  out[0].shape = in.shape(Softmax::X);
  in.axis(op.axis, out[0].shape.rank());
}

template <>
Schema describe<Norm>() {
  return {"norm", {{"x"}, {"scale", Role::Data, optional}, {"bias", Role::Data, optional}}};
}

template <>
void infer(const Norm& /*op*/, const Inputs& in, Results& out) {
  const Shape& x = out[0].shape = in.shape(Norm::X);
  expect_scale_and_bias<Norm>(in, x[in.axis(-1, x.rank())]);
}

template <>
Schema describe<ResidualNorm>() {
  return {"residual_norm", {{"x"}, {"scale"}, {"residual"}}};
}

template <>
void infer(const ResidualNorm& /*op*/, const Inputs& in, Results& out) {
  for (const size_t input : {ResidualNorm::X, ResidualNorm::Scale, ResidualNorm::Residual}) {
    in.expect(input, DType::F32);
  }
  const Shape& x = out[0].shape = in.shape(ResidualNorm::X);
  in.expect(ResidualNorm::Scale, {x[in.axis(-1, x.rank())]});
  in.expect(ResidualNorm::Residual, x);
}

template <>
Schema describe<GroupNorm>() {
  return {"group_norm", {{"x"}, {"scale"}, {"bias"}}};
}

template <>
void infer(const GroupNorm& op, const Inputs& in, Results& out) {
  const Shape& x = out[0].shape = in.shape(GroupNorm::X);
  const size_t channels = x[in.axis(1, x.rank())];
  in.require(op.groups == 0 || channels == dynamic || channels % op.groups == 0,
             "{} groups to divide {} channels", op.groups, channels);
  expect_scale_and_bias<GroupNorm>(in, channels);
}

}  // namespace idaten::ir
