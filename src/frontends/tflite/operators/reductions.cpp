// TFLite's operators that sum, compare or normalise along axes.
#include <algorithm>
#include <set>

#include "frontends/tflite/node.h"

namespace idaten::frontends::tflite {
namespace {

Results map_reduce(const Node& node, ReduceKind kind) {
  const ir::Reduce op = {kind, node.options.keep_axes, true};
  if (!node.integers(1).info().literal) {
    return emit(op, {node.real(0), node.vector(1)});
  }
  const int64_t rank = node.rank(0);
  std::set<int64_t> axes;  // One may be listed twice.
  for (const int64_t axis : node.list(1)) {
    if (rank > 0) {
      axes.insert(node.axis(0, axis));
    }
  }
  // Without the channels, or with no spatial axis, what is left is in the file's order either way.
  const bool keeps_order =
      axes.contains(rank - 1) || std::ssize(axes) - axes.contains(0) == rank - 2;
  const Form form = op.keep_axes || keeps_order ? node.form(0) : Form::Plain;
  List moved;
  for (const int64_t axis : axes) {
    moved.push_back(axis_in(form, axis, rank));
  }
  const Value x = node.real(0, form);
  return {moved.empty() ? x : emit(op, {x, node.builder.integers(moved)}),
          op.keep_axes ? form : Form::Plain};
}

template <ReduceKind Kind>
Results map_reduce(const Node& node) {
  return map_reduce(node, Kind);
}

template <bool Largest>
Results map_arg_reduce(const Node& node) {
  return emit(ir::ArgReduce{node.integer(1), Largest, false}, {node.raw(0)});
}

Results map_top_k(const Node& node) {
  return node.builder.add_node(ir::TopK{}, {node.raw(0), node.vector(1)});
}

Results map_cumsum(const Node& node) {
  return emit(ir::CumulativeSum{node.options.exclusive, node.options.reverse},
              {node.real(0), node.integers(1)});
}

Results map_softmax(const Node& node) {
  const float beta = node.options.beta;
  return emit(ir::Softmax{}, {beta == 1 ? node.real(0) : node.real(0) * beta});
}

Results map_log_softmax(const Node& node) {
  return emit(ir::Softmax{.logarithm = true}, {node.real(0)});
}

Results map_l2_normalization(const Node& node) {
  constexpr double least_norm = 1e-6;
  const Value x = node.real(0);
  const Value sum = reduce(ReduceKind::Sum, unary(UnaryKind::Square, x), {-1});
  return node.activated(x / maximum(unary(UnaryKind::Sqrt, sum), least_norm));
}

Results map_local_response_normalization(const Node& node) {
  const Options& options = node.options;
  require(options.radius >= 0, "a radius that is not negative");
  const Value x = node.real(0);
  const int64_t radius = std::min<int64_t>(options.radius, x.fixed_extent(-1));
  const ir::WindowAxis channels = {
      .size = static_cast<size_t>(2 * radius + 1), .pad_before = radius, .pad_after = radius};
  const Value squares = reshape(unary(UnaryKind::Square, x), {-1, 1, extent(x, -1)});
  const Value mean = emit(ir::Pool{ir::PoolKind::AverageWithPadding, {{channels}}}, {squares});
  const Value base =
      reshape(mean, {extents(x)}) * (options.alpha * static_cast<double>(channels.size)) +
      options.bias;
  return x / binary(BinaryKind::Pow, base, scalar_like(x, options.beta));
}

constexpr Mapping reduction_table[] = {
    {"ARG_MAX", map_arg_reduce<true>},
    {"ARG_MIN", map_arg_reduce<false>},
    {"CUMSUM", map_cumsum},
    {"L2_NORMALIZATION", map_l2_normalization},
    {"LOCAL_RESPONSE_NORMALIZATION", map_local_response_normalization},
    {"LOG_SOFTMAX", map_log_softmax},
    {"MEAN", map_reduce<ReduceKind::Mean>},
    {"REDUCE_ALL", map_reduce<ReduceKind::Minimum>},
    {"REDUCE_ANY", map_reduce<ReduceKind::Maximum>},
    {"REDUCE_MAX", map_reduce<ReduceKind::Maximum>},
    {"REDUCE_MIN", map_reduce<ReduceKind::Minimum>},
    {"REDUCE_PROD", map_reduce<ReduceKind::Product>},
    {"SOFTMAX", map_softmax},
    {"SUM", map_reduce<ReduceKind::Sum>},
    {"TOPK_V2", map_top_k},
};

}  // namespace

constinit const std::span<const Mapping> reduction_mappings = reduction_table;

}  // namespace idaten::frontends::tflite
