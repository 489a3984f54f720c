// ATen's operators that sum or compare along axes.
#include "frontends/aten/node.h"

namespace idaten::frontends::aten {
namespace {

enum { X, Axes, KeepsAxes };

// None, or an empty list, stands for all.
List read_axes(const Node& node, Value x) {
  const List axes = node.list(Axes);
  return axes.empty() || x.rank() == 0 ? axis_range(0, x.rank()) : axes;
}

Value reduced(const Node& node, ReduceKind kind, Value x, bool keeps_axes) {
  const List axes = read_axes(node, x);
  return axes.empty() ? x : emit(ir::Reduce{kind, keeps_axes}, {x, node.builder().integers(axes)});
}

template <ReduceKind Kind>
Results map_reduce(const Node& node) {
  return reduced(node, Kind, node.operand(X, node.result_dtype()), node.flag(KeepsAxes));
}

// These overloads have a dtype where the others have their axes.
template <ReduceKind Kind>
Results map_reduce_all(const Node& node) {
  return emit(ir::Reduce{Kind, false}, {node.operand(X, node.result_dtype())});
}

Results map_any(const Node& node) {
  const Value ones = cast(node.operand(X, DType::Bool), DType::F32);
  return less(0, reduced(node, ReduceKind::Sum, ones, node.flag(KeepsAxes)));
}

Results map_variance(const Node& node) {
  enum { Correction = 2, Keeps };
  const Value x = widen(node.input(X));
  const List axes = read_axes(node, x);
  const Value squares = unary(UnaryKind::Square, x - reduce(ReduceKind::Mean, x, axes));
  Value count = node.builder().integers({1});
  for (const int64_t axis : axes) {
    count = count * extent(x, axis);
  }
  const Value freedom = maximum(cast(reshape(count, {}), x.dtype()) - node.real(Correction, 1), 0);
  return reduced(node, ReduceKind::Sum, squares, node.flag(Keeps)) / freedom;
}

template <bool Largest>
Results map_arg_extreme(const Node& node) {
  const Value x = node.input(X);
  if (node.has(Axes)) {
    return emit(ir::ArgReduce{node.integer(Axes), Largest, node.flag(KeepsAxes)}, {x});
  }
  const Value index = emit(ir::ArgReduce{0, Largest, false}, {reshape(x, {-1})});
  return node.flag(KeepsAxes) ? unsqueeze(index, axis_range(0, x.rank())) : index;
}

template <bool Largest>
Results map_extreme(const Node& node) {
  const ReduceKind kind = Largest ? ReduceKind::Maximum : ReduceKind::Minimum;
  return Values{reduced(node, kind, node.input(X), node.flag(KeepsAxes)),
                map_arg_extreme<Largest>(node)[0]};
}

Results map_top_k(const Node& node) {
  enum { Count = 1, Axis, Largest };
  return node.builder().add_node(ir::TopK{node.integer(Axis), node.flag(Largest)},
                                 {node.input(X), node.builder().join({node.index(Count)})});
}

Results map_cumulative_sum(const Node& node) {
  return emit(ir::CumulativeSum{},
              {node.operand(X, node.result_dtype()), node.operand(Axes, DType::I64)});
}

template <bool Logarithm>
Results map_softmax(const Node& node) {
  return emit(ir::Softmax{node.integer(Axes), Logarithm}, {node.operand(X, node.result_dtype())});
}

constexpr Mapping reduction_table[] = {
    {"._log_softmax", map_softmax<true>},
    {"._softmax", map_softmax<false>},
    {".amax .max", map_reduce<ReduceKind::Maximum>},
    {".amin .min", map_reduce<ReduceKind::Minimum>},
    {".any .any.dim", map_any},
    {".argmax", map_arg_extreme<true>},
    {".argmin", map_arg_extreme<false>},
    {".cumsum", map_cumulative_sum},
    {".max.dim", map_extreme<true>},
    {".mean", map_reduce_all<ReduceKind::Mean>},
    {".mean.dim", map_reduce<ReduceKind::Mean>},
    {".min.dim", map_extreme<false>},
    {".prod", map_reduce_all<ReduceKind::Product>},
    {".prod.dim_int", map_reduce<ReduceKind::Product>},
    {".sum.dim_IntList", map_reduce<ReduceKind::Sum>},
    {".topk", map_top_k},
    {".var.correction", map_variance},
};

}  // namespace

constinit const std::span<const Mapping> reduction_mappings = reduction_table;

}  // namespace idaten::frontends::aten
