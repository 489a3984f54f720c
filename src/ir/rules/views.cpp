#include "ir/views.h"

#include <bitset>

#include "base/narrowing.h"
#include "ir/rules/rules.h"

namespace idaten::ir {
namespace {

using AxisSet = std::bitset<Shape::max_rank>;

AxisSet distinct_axes(const Inputs& in, const std::vector<int64_t>& axes, size_t rank) {
  AxisSet set;
  for (const int64_t axis : axes) {
    in.require(!set[in.axis(axis, rank)], "axis {} only once", axis);
    set[in.axis(axis, rank)] = true;
  }
  return set;
}

// As many dynamic extents as a vector has elements.
Shape unknown_extents(const Inputs& in, size_t input) {
  const size_t rank = in.shape(input, 1)[0];
  return rank == dynamic ? Shape::unranked() : Shape::filled(rank, dynamic);
}

}  // namespace

template <>
Schema describe<Reshape>() {
  return {"reshape", {{"x"}, {"extents", Role::Shape}}};
}

template <>
void infer(const Reshape& op, const Inputs& in, Results& out) {
  out[0].shape = unknown_extents(in, Reshape::Extents);
  const std::vector<int64_t> extents = in.integers(Reshape::Extents);
  const Shape& x = in.shape(Reshape::X);
  Shape shape;
  std::optional<size_t> rest;
  for (const int64_t extent : extents) {
    const bool keeps = extent == 0 && !op.allow_zero;
    in.require(extent >= (rest ? 0 : -1) && (!keeps || shape.rank() < x.rank()),
               "a possible extent for axis {}, not {}", shape.rank(), extent);
    rest = extent == -1 ? shape.rank() : rest;
    shape.push_back(keeps ? x[shape.rank()] : checked_size(std::abs(extent)));
  }
  const bool known = x.is_fixed() && shape.is_fixed();
  if (rest) {
    shape[*rest] = known ? x.elements() / std::max<size_t>(shape.elements(), 1) : dynamic;
  }
  if (known && shape.elements() != x.elements()) {
    in.require(false, "as many elements in {} as in {}", shape.to_string(), x.to_string());
  }
  out[0].shape = shape;
}

template <>
Schema describe<Squeeze>() {
  return {"squeeze", {{"x"}, {"axes", Role::Shape, optional}}};
}

template <>
void infer(const Squeeze& /*op*/, const Inputs& in, Results& out) {
  const Shape& x = in.shape(Squeeze::X);
  const AxisSet axes = distinct_axes(in, in.integers(Squeeze::Axes), x.rank());
  if (axes.none() && !x.is_fixed()) {
    return;
  }
  Shape shape;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    in.require(!axes[axis] || x[axis] == 1 || x[axis] == dynamic,
               "axis {} to have the extent 1, not {}", axis, x[axis]);
    if (axes.none() ? x[axis] != 1 : !axes[axis]) {
      shape.push_back(x[axis]);
    }
  }
  out[0].shape = shape;
}

template <>
Schema describe<Unsqueeze>() {
  return {"unsqueeze", {{"x"}, {"axes", Role::Shape}}};
}

template <>
void infer(const Unsqueeze& /*op*/, const Inputs& in, Results& out) {
  const Shape& x = in.shape(Unsqueeze::X);
  const size_t added = in.shape(Unsqueeze::Axes).elements();
  out[0].shape = added == dynamic ? Shape::unranked() : Shape::filled(x.rank() + added, dynamic);
  Shape& shape = out[0].shape;
  const AxisSet axes = distinct_axes(in, in.integers(Unsqueeze::Axes), shape.rank());
  for (size_t axis = 0, next = 0; axis < shape.rank(); ++axis) {
    shape[axis] = axes[axis] ? 1 : x[next++];
  }
}

template <>
Schema describe<Transpose>() {
  return {"transpose", {{"x"}}};
}

template <>
void infer(const Transpose& op, const Inputs& in, Results& out) {
  const std::vector<size_t>& from = op.permutation;
  const Shape& x = from.empty() ? in.shape(Transpose::X) : in.shape(Transpose::X, from.size());
  in.require(from.empty() || std::ranges::is_permutation(from, row_major_order(x.rank())),
             "a permutation that names each axis once");
  out[0].shape = x;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    out[0].shape[axis] = x[from.empty() ? x.rank() - 1 - axis : from[axis]];
  }
}

template <>
Schema describe<Slice>() {
  return {"slice",
          {{"x"},
           {"starts", Role::Shape},
           {"ends", Role::Shape},
           {"axes", Role::Shape, optional},
           {"steps", Role::Shape, optional}}};
}

template <>
void infer(const Slice& /*op*/, const Inputs& in, Results& out) {
  const Shape& x = in.shape(Slice::X);
  Shape& shape = out[0].shape = Shape::filled(x.rank(), dynamic);
  for (const size_t input : {Slice::Ends, Slice::Axes, Slice::Steps}) {
    in.expect(input, in.shape(Slice::Starts, 1));
  }
  std::vector<int64_t> axes = in.integers(Slice::Axes);
  if (!in.has(Slice::Axes)) {
    const AxisOrder first_axes = row_major_order(in.value(Slice::Starts).size());
    axes.assign(first_axes.begin(), first_axes.end());
  }
  const AxisSet sliced = distinct_axes(in, axes, x.rank());
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    shape[axis] = sliced[axis] ? dynamic : x[axis];
  }
  const std::vector<int64_t> starts = in.integers(Slice::Starts);
  const std::vector<int64_t> ends = in.integers(Slice::Ends);
  const std::vector<int64_t> steps = in.integers(Slice::Steps);
  for (size_t index = 0; index < axes.size(); ++index) {
    const size_t axis = in.axis(axes[index], x.rank());
    const int64_t step = steps.empty() ? 1 : steps[index];
    in.require(step != 0, "steps other than zero");
    if (x[axis] != dynamic) {
      shape[axis] = slice_axis(x[axis], starts[index], ends[index], step).count;
    }
  }
}

template <>
Schema describe<Expand>() {
  return {"expand", {{"x"}, {"extents", Role::Shape}}};
}

template <>
void infer(const Expand& /*op*/, const Inputs& in, Results& out) {
  Shape extents = unknown_extents(in, Expand::Extents);
  if (in.is_known(Expand::Extents)) {
    extents = {};
    for (const int64_t extent : in.integers(Expand::Extents)) {
      in.require(extent >= 0, "extents that are not negative, not {}", extent);
      extents.push_back(checked_size(extent));
    }
  }
  if (extents.is_ranked()) {
    out[0].shape = in.broadcast(in.shape(Expand::X), extents);
  }
}

}  // namespace idaten::ir
