// ONNX's non-maximum suppression.
#include <cmath>

#include "frontends/onnx/node.h"
#include "frontends/subgraph.h"

namespace idaten::frontends::onnx {
namespace {

Value area(Value low, Value high) {
  return squeeze(reduce(ReduceKind::Product, maximum(high - low, 0), {-1}), {-1});
}

// Of boxes with corners [count, 2]: the intersection of each with one of them, over their union.
Value overlaps(Value low, Value high, Value chosen) {
  const Value areas = area(low, high);
  const Value shared = area(maximum(low, gather(low, chosen)), minimum(high, gather(high, chosen)));
  return shared / (areas + gather(areas, chosen) - shared);
}

// The candidates are rows of (image, class, box), sorted as the result is. Each trip of a loop
// keeps the first one that is left, and strikes out those of its image and class that it rules out.
Results map_non_max_suppression(const Node& node) {
  const Value scores = node.input(1);
  const auto setting = [&](size_t input, DType dtype, double otherwise) {
    return node.optional_input(input) ? reshape(node.input(input), {})
                                      : node.builder.scalar(dtype, otherwise);
  };
  const auto column = [&](Value rows, int64_t index) {
    return gather(rows, node.builder.scalar(DType::I64, index), 1);
  };
  const auto group_of = [&](Value rows) {
    return column(rows, 0) * extent(scores, 1) + column(rows, 1);
  };
  const Value limit = setting(2, DType::I64, 0);
  const Value eligible = both(less(setting(4, DType::F32, -INFINITY), scores), less(0, limit));
  Value candidates = transpose(emit(ir::NonZero{}, {eligible}), {1, 0});
  candidates = gather(candidates, sorting_order(emit(ir::GatherNd{}, {scores, candidates}), true));
  candidates = gather(candidates, sorting_order(group_of(candidates)));

  const Value boxes =
      emit(ir::GatherNd{}, {node.input(0), gather(candidates, node.builder.integers({0, 2}), 1)});
  const Value first = slice(boxes, 1, 0, 2);
  const Value second = slice(boxes, 1, 2, 4);
  const bool centred = node.flag("center_point_box");
  const Value count = reshape(extent(candidates, 0), {});
  enum Carried { IsLeft, KeptOfGroup };
  enum Captured { Low, High, Groups, Limit, MostOverlap };
  const LoopInputs inputs = {.condition = less(0, count),
                             .carried = {expand(scalar_like(eligible, 1), {extent(boxes, 0)}),
                                         expand(scalar_like(limit, 0), {extent(boxes, 0)})},
                             .captured = {centred ? first - second / 2 : minimum(first, second),
                                          centred ? first + second / 2 : maximum(first, second),
                                          group_of(candidates), limit, setting(3, DType::F32, 0)}};
  const Values results = loop(node.builder, inputs, [](const Trip& trip) {
    const Values& given = trip.captured;
    const Value chosen = emit(ir::ArgReduce{.axis = 0, .keep_axis = false}, {trip.carried[IsLeft]});
    const Value in_group = equal(given[Groups], gather(given[Groups], chosen));
    const Value kept = trip.carried[KeptOfGroup] + cast(in_group, DType::I64);
    const Value covered =
        both(in_group, less(given[MostOverlap], overlaps(given[Low], given[High], chosen)));
    const Value is_open = both(less(chosen, iota(extents(kept))), less(kept, given[Limit]));
    const Value is_left = both(both(trip.carried[IsLeft], is_open), unary(UnaryKind::Not, covered));
    return Values{emit(ir::Reduce{ReduceKind::Maximum, false}, {is_left}), is_left, kept, chosen};
  });
  return gather(candidates, results.back());
}

constexpr Mapping mappings[] = {{"NonMaxSuppression", map_non_max_suppression}};

}  // namespace

constinit const std::span<const Mapping> detection_mappings = mappings;

}  // namespace idaten::frontends::onnx
