// ONNX's reductions, running sums and softmaxes.
#include <cmath>

#include "frontends/onnx/node.h"
#include "frontends/subgraph.h"

namespace idaten::frontends::onnx {
namespace {

ir::Reduce reduction(const Node& node, ReduceKind kind) {
  return {kind, node.flag("keepdims", true), node.flag("noop_with_empty_axes")};
}

Value reduce_as_told(const Node& node, ReduceKind kind, Value x) {
  return emit(reduction(node, kind), {x, node.list_input(1, "axes")});
}

// As floats that can hold a long sum.
Value real_input(const Node& node) {
  return is_float(node.input(0).dtype()) ? widen(node.input(0)) : cast(node.input(0), DType::F64);
}

template <ReduceKind Kind>
Results map_reduce(const Node& node) {
  return reduce_as_told(node, Kind, node.input(0));
}

template <UnaryKind Before>
Results map_sum_of(const Node& node) {
  return reduce_as_told(node, ReduceKind::Sum, unary(Before, node.input(0)));
}

Results map_reduce_l2(const Node& node) {
  const Value sum =
      reduce_as_told(node, ReduceKind::Sum, unary(UnaryKind::Square, real_input(node)));
  return cast(unary(UnaryKind::Sqrt, sum), node.input(0).dtype());
}

Results map_reduce_log_sum(const Node& node) {
  return cast(unary(UnaryKind::Log, reduce_as_told(node, ReduceKind::Sum, real_input(node))),
              node.input(0).dtype());
}

// Subtracting the maximum, where it is finite, keeps the powers from overflowing.
Results map_reduce_log_sum_exp(const Node& node) {
  const Value x = real_input(node);
  ir::Reduce keeping = reduction(node, ReduceKind::Maximum);
  keeping.keep_axes = true;
  const Value largest = emit(keeping, {x, node.list_input(1, "axes")});
  const Value shift =
      select(less(unary(UnaryKind::Abs, largest), INFINITY), largest, scalar_like(x, 0));
  const Value sum = reduce_as_told(node, ReduceKind::Sum, unary(UnaryKind::Exp, x - shift));
  return cast(unary(UnaryKind::Log, sum) + reshape(shift, {extents(sum)}), node.input(0).dtype());
}

template <bool Largest>
Results map_arg_reduce(const Node& node) {
  return emit(ir::ArgReduce{node.integer("axis", 0), Largest, node.flag("keepdims", true),
                            node.flag("select_last_index")},
              {node.input(0)});
}

Results map_cumulative_sum(const Node& node) {
  return emit(ir::CumulativeSum{node.flag("exclusive"), node.flag("reverse")},
              {node.input(0), node.input(1)});
}

// Combines each element of x [before, along, after] with all those before it. Each trip of a loop
// doubles how far back the results reach.
Value accumulate(Value x, Value (*combine)(Value, Value)) {
  const Value one = x.builder->scalar(DType::I64, 1);
  const LoopInputs inputs = {.condition = less(one, reshape(extent(x, 1), {})),
                             .carried = {x, one}};
  return loop(*x.builder, inputs, [&](const Trip& trip) {
    const Value y = trip.carried[0];
    const Value reach = trip.carried[1];
    const Value count = reshape(extent(y, 1), {});
    const Value earlier = iota(count) - reach;
    const Value joined = combine(gather(y, maximum(earlier, 0), 1), y);
    return Values{less(reach * 2, count), select(unsqueeze(less(earlier, 0), {1}), y, joined),
                  reach * 2};
  })[0];
}

Results map_cumulative_product(const Node& node) {
  const auto directed = [&](Value x) {
    return node.flag("reverse") ? slice(x, 1, -1, -to_end, -1) : x;
  };
  Value x = directed(around_axis(widen(node.input(0)), node.input(1)));
  if (node.flag("exclusive")) {
    const Value ones = expand(scalar_like(x, 1), {extent(x, 0), 1, extent(x, 2)});
    x = slice(concat({ones, x}, 1), 1, 0, -1);
  }
  const Value y = directed(accumulate(x, [](Value left, Value right) { return left * right; }));
  return cast(reshape(y, {extents(node.input(0))}), node.input(0).dtype());
}

Value log_add_exp(Value left, Value right) {
  const Value larger = maximum(left, right);
  return select(less(unary(UnaryKind::Abs, larger), INFINITY),
                larger + log_one_plus(unary(UnaryKind::Exp, minimum(left, right) - larger)),
                larger);
}

Results map_cumulative_log_sum_exp(const Node& node) {
  const Value x = node.input(0);
  const Value lines = around_axis(widen(x), node.builder.integers({node.integer("axis", 0)}));
  return cast(reshape(accumulate(lines, log_add_exp), {extents(x)}), x.dtype());
}

Value softmax(Value x, int64_t axis) {
  return emit(ir::Softmax{axis}, {x});
}

Value hardmax(Value x, int64_t axis) {
  const Value places = along_axis(iota(extent(x, axis)), x.axis(axis), x.rank());
  return cast(equal(emit(ir::ArgReduce{axis}, {x}), places), x.dtype());
}

// Before opset 13 these work on all the axes from the given one on, taken together.
template <Value (*Function)(Value, int64_t)>
Results map_along_axis(const Node& node) {
  const Value x = node.input(0);
  const int64_t axis = node.integer("axis", node.opset < 13 ? 1 : -1);
  if (node.opset >= 13 || axis == -1 || (x.shape().is_ranked() && axis == x.rank() - 1)) {
    return Function(x, axis);
  }
  return reshape(Function(flatten(x, axis), -1), {extents(x)});
}

constexpr Mapping reduction_table[] = {
    {"ArgMax", map_arg_reduce<true>},
    {"ArgMin", map_arg_reduce<false>},
    {"CumProd", map_cumulative_product},
    {"CumSum", map_cumulative_sum},
    {"Hardmax", map_along_axis<hardmax>},
    {"LogCumSumExp", map_cumulative_log_sum_exp},
    {"LogSoftmax", map_along_axis<log_softmax>},
    {"ReduceL1", map_sum_of<UnaryKind::Abs>},
    {"ReduceL2", map_reduce_l2},
    {"ReduceLogSum", map_reduce_log_sum},
    {"ReduceLogSumExp", map_reduce_log_sum_exp},
    {"ReduceMax", map_reduce<ReduceKind::Maximum>},
    {"ReduceMean", map_reduce<ReduceKind::Mean>},
    {"ReduceMin", map_reduce<ReduceKind::Minimum>},
    {"ReduceProd", map_reduce<ReduceKind::Product>},
    {"ReduceSum", map_reduce<ReduceKind::Sum>},
    {"ReduceSumSquare", map_sum_of<UnaryKind::Square>},
    {"Softmax", map_along_axis<softmax>},
};

}  // namespace

constinit const std::span<const Mapping> reduction_mappings = reduction_table;

}  // namespace idaten::frontends::onnx
