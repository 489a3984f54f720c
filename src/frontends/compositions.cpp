#include "frontends/compositions.h"

#include <cmath>

#include "frontends/refusals.h"
#include "frontends/subgraph.h"

namespace idaten::frontends {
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

}  // namespace

Value relu(Value x) {
  return is_float(x.dtype()) ? unary(UnaryKind::Clamp, x, 0, INFINITY) : maximum(x, 0);
}

// One axis at a time, so that the rank grows by only one on the way.
Value tile(Value x, Value counts) {
  require(counts.shape().matches({static_cast<size_t>(x.rank())}), "a count for each axis");
  for (int64_t axis = x.rank() - 1; axis >= 0; --axis) {
    const Value count = slice(counts, 0, axis, axis + 1);
    if (!count.info().literal || count.info().literal->view().get<int64_t>(0) != 1) {
      const Value repeated = expand(unsqueeze(x, {axis}), {count, extents(x, axis)});
      x = reshape(repeated, {extents(x, 0, axis), count * extent(x, axis), extents(x, axis + 1)});
    }
  }
  return x;
}

Value reverse_sequences(Value x, Value lengths, int64_t time_axis, int64_t batch_axis) {
  time_axis = x.axis(time_axis);
  lengths = along_axis(lengths, x.axis(batch_axis), x.rank());
  const Value times = along_axis(iota(extent(x, time_axis)), time_axis, x.rank());
  const Value sources = select(less(times, lengths), lengths - 1 - times, times);
  return emit(ir::GatherElements{time_axis}, {x, expand(sources, {extents(x)})});
}

// The candidates are rows of (image, class, box), sorted as the result is. Each trip of a loop
// keeps the first one that is left, and strikes out those of its image and class that it rules out.
Value suppress_overlaps(const Suppression& task) {
  const Value scores = task.scores;
  Builder& builder = *scores.builder;
  const auto column = [&](Value rows, int64_t index) {
    return gather(rows, builder.scalar(DType::I64, index), 1);
  };
  const auto group_of = [&](Value rows) {
    return column(rows, 0) * extent(scores, 1) + column(rows, 1);
  };
  const Value limit = task.most_per_class;
  const Value eligible = both(less(task.score_to_exceed, scores), less(0, limit));
  Value candidates = transpose(emit(ir::NonZero{}, {eligible}), {1, 0});
  candidates = gather(candidates, sorting_order(emit(ir::GatherNd{}, {scores, candidates}), true));
  candidates = gather(candidates, sorting_order(group_of(candidates)));

  const Value boxes =
      emit(ir::GatherNd{}, {task.boxes, gather(candidates, builder.integers({0, 2}), 1)});
  const Value first = slice(boxes, 1, 0, 2);
  const Value second = slice(boxes, 1, 2, 4);
  const bool centred = task.is_centred;
  const Value count = reshape(extent(candidates, 0), {});
  enum Carried { IsLeft, KeptOfGroup };
  enum Captured { Low, High, Groups, Limit, MostOverlap };
  const LoopInputs inputs = {.condition = less(0, count),
                             .carried = {expand(scalar_like(eligible, 1), {extent(boxes, 0)}),
                                         expand(scalar_like(limit, 0), {extent(boxes, 0)})},
                             .captured = {centred ? first - second / 2 : minimum(first, second),
                                          centred ? first + second / 2 : maximum(first, second),
                                          group_of(candidates), limit, task.most_overlap}};
  const Values results = loop(builder, inputs, [](const Trip& trip) {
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

Value unpack_last_axis(Value bytes, size_t bits, Value count) {
  std::vector<int64_t> shifts;
  for (int64_t shift = 0; shift < 8; shift += static_cast<int64_t>(bits)) {
    shifts.push_back(shift);
  }
  const Value shifted = binary(BinaryKind::ShiftRight, unsqueeze(bytes, {-1}),
                               cast(bytes.builder->integers(shifts), DType::U8));
  const Value codes = binary(BinaryKind::And, shifted, scalar_like(bytes, (1 << bits) - 1));
  return slice(reshape(codes, {extents(bytes, 0, -1), extent(bytes, -1) * std::ssize(shifts)}), -1,
               0, count);
}

Value repeat_heads(Value x, Value model) {
  if (x.shape()[x.axis(1)] == model.shape()[model.axis(1)] && x.shape()[1] != dynamic) {
    return x;
  }
  const Value heads = extent(model, 1);
  const Value repeated = expand(unsqueeze(x, {2}), {heads / extent(x, 1), extents(x, 2)});
  return reshape(repeated, {extent(x, 0), heads, extents(x, 2)});
}

Value unless_blind(Value x, Value bias) {
  return bias ? select(equal(reduce(ReduceKind::Maximum, bias, {-1}), -INFINITY), scalar_like(x, 0),
                       x)
              : x;
}

}  // namespace idaten::frontends
