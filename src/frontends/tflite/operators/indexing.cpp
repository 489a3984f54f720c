// TFLite's operators that pick or place elements by their indices.
#include <cmath>

#include "frontends/compositions.h"
#include "frontends/tflite/node.h"
#include "frontends/tflite/tensors.h"

namespace idaten::frontends::tflite {
namespace {

// Only the rows that are asked for are decoded.
Value gather_rows(const Node& node, size_t table, Value indices) {
  if (node.operand(table).is_decoded && !is_quantised(node.tensor(table))) {
    return gather(node.real(table), indices);
  }
  Operand stored = node.operand(table);
  stored.is_decoded = false;
  const Value rows = gather(node.reader.read(stored, {}, false), indices);
  if (!is_quantised(node.tensor(table)) || !is_float(dtype_of(node.output_tensor()))) {
    return rows;
  }
  auto [scale, zero, axis, block] = node.reader.scaling(stored);
  if (block == 0 && (axis != 0 || scale.rank() == 0)) {
    return dequantise(rows, scale, zero, axis == 0 ? 0 : axis + indices.rank() - 1);
  }
  const auto of_rows = [&](Value parameter) {
    return parameter ? gather(parameter, reshape(indices, {-1})) : parameter;
  };
  const Value listed = reshape(rows, {-1, extents(rows, indices.rank())});
  return reshape(dequantise(listed, of_rows(scale), of_rows(zero), axis, block), {extents(rows)});
}

Results map_embedding_lookup(const Node& node) {
  return gather_rows(node, 1, node.raw(0));
}

Results map_gather(const Node& node) {
  const Value indices = node.raw(1).dtype() == DType::I32 ? node.raw(1) : node.integers(1);
  const int64_t axis = node.axis(0, node.options.axis);
  const int64_t given = node.options.batch_axes;
  const int64_t batch_axes = given < 0 ? given + indices.rank() : given;
  if (batch_axes == 0) {
    return axis == 0 ? gather_rows(node, 0, indices) : gather(node.raw(0), indices, axis);
  }
  require(batch_axes > 0 && batch_axes <= axis, "its batch axes to come before its axis");
  Value y = emit(ir::GatherNd{static_cast<size_t>(batch_axes)},
                 {move_axis(node.raw(0), axis, batch_axes), unsqueeze(indices, {-1})});
  for (const int64_t between : axis_range(batch_axes, axis)) {
    y = move_axis(y, between + indices.rank() - batch_axes, between);
  }
  return y;
}

Results map_gather_nd(const Node& node) {
  return emit(ir::GatherNd{}, {node.raw(0), node.integers(1)});
}

Value add_into_zeros(const std::vector<Integers>& shape, Value indices, Value updates) {
  const BinaryKind combine = updates.dtype() == DType::Bool ? BinaryKind::Maximum : BinaryKind::Add;
  return emit(ir::ScatterNd{combine}, {expand(scalar_like(updates, 0), shape), indices, updates});
}

Results map_scatter_nd(const Node& node) {
  return add_into_zeros({node.vector(2)}, node.integers(0), node.raw(1));
}

Results map_segment_sum(const Node& node) {
  const Value x = node.raw(0);
  const Value segments = node.vector(1);
  const Value count = reduce(ReduceKind::Maximum, segments, {0}) + 1;
  return add_into_zeros({count, extents(x, 1)}, unsqueeze(segments, {1}), x);
}

// The update is moved as far as it must be to fit. Its rows are placed whole where they can be.
Results map_dynamic_update_slice(const Node& node) {
  const Value x = node.raw(0);
  const Value update = node.raw(1);
  const Value starts = maximum(minimum(node.vector(2), extents(x) - extents(update)), 0);
  require(update.rank() == x.rank() && x.rank() > 0, "an update of its input's rank");
  int64_t indexed = x.rank();
  while (indexed > 1 && x.shape()[indexed - 1] != dynamic &&
         x.shape()[indexed - 1] == update.shape()[indexed - 1]) {
    --indexed;
  }
  Values places;
  for (const int64_t axis : axis_range(0, indexed)) {
    const Value along = iota(extent(update, axis)) + slice(starts, 0, axis, axis + 1);
    places.push_back(
        expand(along_axis(along, axis, indexed + 1), {extents(update, 0, indexed), 1}));
  }
  return emit(ir::ScatterNd{}, {x, concat(places, -1), update});
}

Results map_one_hot(const Node& node) {
  const Value indices = unsqueeze(node.integers(0), {node.options.axis});
  const Value classes =
      along_axis(iota(node.vector(1)), indices.axis(node.options.axis), indices.rank());
  return emit(ir::Select{}, {equal(indices, classes), node.raw(2), node.raw(3)});
}

Results map_where(const Node& node) {
  return transpose(emit(ir::NonZero{}, {node.raw(0)}), {1, 0});
}

Results map_reverse_sequence(const Node& node) {
  const Value x = node.raw(0);
  return reverse_sequences(x, node.vector(1), node.options.axis, node.options.batch_axis);
}

// The results have room for the most boxes that may be kept, and the last says how many were.
template <bool GivesScores>
Results map_non_max_suppression(const Node& node) {
  const auto setting = [&](size_t input) {
    const auto known = node.real(input).info().literal;
    refuse_if(!known || known->view().size() != 1, "thresholds that are not constant numbers");
    return known->view().get<float>(0);
  };
  refuse_if(GivesScores && setting(5) != 0, "soft suppression");
  const Value scores = node.real(1);
  const Value most = node.vector(2);
  // An overlap that equals the threshold suppresses too.
  const Value rows =
      suppress_overlaps({.boxes = unsqueeze(node.real(0), {0}),
                         .scores = unsqueeze(scores, {0, 1}),
                         .most_per_class = reshape(most, {}),
                         .most_overlap = scalar_like(scores, std::nextafter(setting(3), -INFINITY)),
                         .score_to_exceed = scalar_like(scores, setting(4))});
  const Value kept = squeeze(slice(rows, 1, 2, 3), {1});
  const auto padded = [&](Value x) {
    return reshape(emit(ir::Pad{}, {x, node.builder.join({0, most - extents(kept)})}), {most});
  };
  const Value count = reshape(extents(kept), {});
  return GivesScores ? Values{padded(kept), padded(gather(scores, kept)), count}
                     : Values{padded(kept), count};
}

constexpr Mapping indexing_table[] = {
    {"DYNAMIC_UPDATE_SLICE", map_dynamic_update_slice},
    {"EMBEDDING_LOOKUP", map_embedding_lookup},
    {"GATHER", map_gather},
    {"GATHER_ND", map_gather_nd},
    {"NON_MAX_SUPPRESSION_V4", map_non_max_suppression<false>},
    {"NON_MAX_SUPPRESSION_V5", map_non_max_suppression<true>},
    {"ONE_HOT", map_one_hot},
    {"REVERSE_SEQUENCE", map_reverse_sequence},
    {"SCATTER_ND", map_scatter_nd},
    {"SEGMENT_SUM", map_segment_sum},
    {"WHERE", map_where},
};

}  // namespace

constinit const std::span<const Mapping> indexing_mappings = indexing_table;

}  // namespace idaten::frontends::tflite
