#include <cmath>
#include <utility>

#include "base/arithmetic.h"
#include "base/narrowing.h"
#include "ir/rules/rules.h"

namespace idaten::ir {
namespace {

void append_axes(Shape& shape, const Shape& from, size_t begin, size_t end) {
  for (size_t axis = begin; axis < end; ++axis) {
    shape.push_back(from[axis]);
  }
}

// Along its other axes, an index tensor may be smaller than x but not larger.
template <typename Op>
const Shape& element_indices(const Op& op, const Inputs& in) {
  in.expect_indices(Op::Indices);
  const Shape& x = in.shape(Op::X);
  const Shape& indices = in.shape(Op::Indices, x.rank());
  const size_t indexed = in.axis(op.axis, x.rank());
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    in.require(axis == indexed || indices[axis] == dynamic || indices[axis] <= x[axis],
               "no more indices along axis {} than its input has elements", axis);
  }
  return indices;
}

// The shape of what tuples of indices pick.
template <typename Op>
Shape picked_shape(const Inputs& in, size_t batch_axes) {
  in.expect_indices(Op::Indices);
  const Shape& x = in.shape(Op::X);
  const Shape& indices = in.shape(Op::Indices);
  in.require(batch_axes < indices.rank(), "indices with more than {} axes", batch_axes);
  if (indices.back() == dynamic) {
    return Shape::unranked();
  }
  in.require(batch_axes + indices.back() <= x.rank(), "tuples no longer than its input's rank");
  for (size_t axis = 0; axis < batch_axes; ++axis) {
    in.require(Shape{x[axis]}.matches({indices[axis]}), "the same batch in both inputs");
  }
  Shape shape;
  append_axes(shape, indices, 0, indices.rank() - 1);
  append_axes(shape, x, batch_axes + indices.back(), x.rank());
  return shape;
}

}  // namespace

template <>
Schema describe<ShapeOf>() {
  return {"shape_of", {{"x"}}};
}

template <>
void infer(const ShapeOf& /*op*/, const Inputs& in, Results& out) {
  out[0] = {DType::I64, {dynamic}};
  out[0].shape = {in.shape(ShapeOf::X).rank()};
}

template <>
Schema describe<Range>() {
  return {"range", {{"start", Role::Shape}, {"limit", Role::Shape}, {"step", Role::Shape}}};
}

template <>
void infer(const Range& /*op*/, const Inputs& in, Results& out) {
  out[0].shape = {dynamic};
  const auto scalar = [&](size_t input) {
    in.expect(input, in.dtype(Range::Start));
    in.require(in.value(input).size() == 1, "scalars");
    return in.value(input).get<long double>(0);
  };
  const long double count =
      std::ceil((scalar(Range::Limit) - scalar(Range::Start)) / scalar(Range::Step));
  in.require(scalar(Range::Step) != 0 && count < PTRDIFF_MAX, "a step that reaches the limit");
  out[0].shape = {convert_scalar<size_t>(count)};
}

template <>
Schema describe<Concat>() {
  return {"concat", {{"part"}}, true};
}

template <>
void infer(const Concat& op, const Inputs& in, Results& out) {
  in.require(in.size() > 0, "at least one input");
  Shape shape = Shape::filled(in.shape(0).rank(), dynamic);
  const size_t joined = in.axis(op.axis, shape.rank());
  size_t total = 0;
  for (size_t input = 0; input < in.size(); ++input) {
    in.expect(input, in.dtype(0));
    in.expect(input, shape);
    const Shape& part = in.shape(input);
    for (size_t axis = 0; axis < shape.rank(); ++axis) {
      shape[axis] = axis == joined || part[axis] == dynamic ? shape[axis] : part[axis];
    }
    total =
        total == dynamic || part[joined] == dynamic ? dynamic : checked_add(total, part[joined]);
  }
  shape[joined] = total;
  out[0].shape = shape;
}

template <>
Schema describe<Pad>() {
  return {"pad",
          {{"x"},
           {"amounts", Role::Shape},
           {"value", Role::Data, optional},
           {"axes", Role::Shape, optional}}};
}

template <>
void infer(const Pad& op, const Inputs& in, Results& out) {
  in.expect(Pad::Value, in.dtype(Pad::X));
  const Shape& x = in.shape(Pad::X);
  out[0].shape = Shape::filled(x.rank(), dynamic);
  const std::vector<int64_t> amounts = in.integers(Pad::Amounts);
  const std::vector<int64_t> axes = in.integers(Pad::Axes);
  const size_t count = in.has(Pad::Axes) ? axes.size() : x.rank();
  in.require(amounts.size() == 2 * count, "{} amounts, not {}", 2 * count, amounts.size());
  out[0].shape = x;
  std::vector<bool> seen(x.rank());
  for (size_t index = 0; index < count; ++index) {
    const size_t axis = axes.empty() ? index : in.axis(axes[index], x.rank());
    in.require(!seen[axis], "axis {} only once", axis);
    seen[axis] = true;
    if (x[axis] == dynamic) {
      continue;
    }
    const int64_t before = amounts[index];
    const int64_t after = amounts[count + index];
    in.require(std::min(before, after) >= -INT32_MAX && std::max(before, after) <= INT32_MAX,
               "possible amounts, not {} and {}", before, after);
    const int64_t kept = x[axis] + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0);
    // A crop may go on into the constant padding of the other end.
    const int64_t added = std::max<int64_t>({before, after, 0});
    in.require(
        op.mode == PadMode::Constant ? kept + added >= 0 : kept > 0 || (kept == 0 && added == 0),
        "something left of axis {} to pad", axis);
    out[0].shape[axis] = checked_size(x[axis] + before + after);
  }
  if (in.has(Pad::Value) && in.shape(Pad::Value).is_fixed()) {
    in.require(in.shape(Pad::Value).elements() <= 1, "one value to pad with");
  }
}

template <>
Schema describe<Gather>() {
  return {"gather", {{"x"}, {"indices"}}};
}

template <>
void infer(const Gather& op, const Inputs& in, Results& out) {
  in.expect_indices(Gather::Indices);
  const Shape& x = in.shape(Gather::X);
  const Shape& indices = in.shape(Gather::Indices);
  const size_t axis = in.axis(op.axis, x.rank());
  Shape& shape = out[0].shape = {};
  append_axes(shape, x, 0, axis);
  append_axes(shape, indices, 0, indices.rank());
  append_axes(shape, x, axis + 1, x.rank());
}

template <>
Schema describe<GatherElements>() {
  return {"gather_elements", {{"x"}, {"indices"}}};
}

template <>
void infer(const GatherElements& op, const Inputs& in, Results& out) {
  out[0].shape = element_indices(op, in);
}

template <>
Schema describe<GatherNd>() {
  return {"gather_nd", {{"x"}, {"indices"}}};
}

template <>
void infer(const GatherNd& op, const Inputs& in, Results& out) {
  out[0].shape = picked_shape<GatherNd>(in, op.batch_axes);
}

template <>
Schema describe<ScatterElements>() {
  return {"scatter_elements", {{"x"}, {"indices"}, {"updates"}}};
}

template <>
void infer(const ScatterElements& op, const Inputs& in, Results& out) {
  in.expect(ScatterElements::Updates, in.dtype(ScatterElements::X));
  out[0].shape = in.shape(ScatterElements::X);
  in.expect(ScatterElements::Updates, element_indices(op, in));
}

template <>
Schema describe<ScatterNd>() {
  return {"scatter_nd", {{"x"}, {"indices"}, {"updates"}}};
}

template <>
void infer(const ScatterNd& /*op*/, const Inputs& in, Results& out) {
  in.expect(ScatterNd::Updates, in.dtype(ScatterNd::X));
  out[0].shape = in.shape(ScatterNd::X);
  in.expect(ScatterNd::Updates, picked_shape<ScatterNd>(in, 0));
}

template <>
Schema describe<NonZero>() {
  return {"non_zero", {{"x", Role::Shape}}};
}

template <>
void infer(const NonZero& /*op*/, const Inputs& in, Results& out) {
  out[0] = {DType::I64, {dynamic, dynamic}};
  out[0].shape[0] = in.shape(NonZero::X).rank();
  const TensorView x = in.value(NonZero::X);
  size_t& count = out[0].shape[1] = 0;
  for (size_t index = 0, size = x.size(); index < size; ++index) {
    count += x.get<bool>(index) ? 1 : 0;
  }
}

template <>
Schema describe<TopK>() {
  return {"top_k", {{"x"}, {"k", Role::Shape}}};
}

template <>
void infer(const TopK& op, const Inputs& in, Results& out) {
  out.push_back({DType::I64, Shape::unranked()});
  Shape shape = in.shape(TopK::X);
  const size_t axis = in.axis(op.axis, shape.rank());
  const size_t extent = std::exchange(shape[axis], dynamic);
  if (in.is_known(TopK::K)) {
    const std::vector<int64_t> k = in.integers(TopK::K);
    in.require(k.size() == 1 && k[0] >= 0 && std::cmp_less_equal(k[0], extent),
               "one k from 0 to the axis's extent");
    shape[axis] = static_cast<size_t>(k[0]);
  }
  out[0].shape = out[1].shape = shape;
}

}  // namespace idaten::ir
