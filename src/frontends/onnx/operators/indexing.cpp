// ONNX's operators that pick, place or mask elements by their indices.
#include <optional>

#include "frontends/compositions.h"
#include "frontends/onnx/node.h"
#include "frontends/subgraph.h"

namespace idaten::frontends::onnx {
namespace {

Results map_gather(const Node& node) {
  return gather(node.input(0), node.input(1), node.integer("axis", 0));
}

Results map_gather_elements(const Node& node) {
  return emit(ir::GatherElements{node.integer("axis", 0)}, {node.input(0), node.input(1)});
}

Results map_gather_nd(const Node& node) {
  return emit(ir::GatherNd{static_cast<size_t>(node.integer("batch_dims", 0))},
              {node.input(0), node.input(1)});
}

template <typename Op>
Value scatter(const Node& node, Op op) {
  using enum BinaryKind;
  op.combine = node.choice<std::optional<BinaryKind>>("reduction", {{"none", std::nullopt},
                                                                    {"add", Add},
                                                                    {"mean", Add},
                                                                    {"mul", Multiply},
                                                                    {"min", Minimum},
                                                                    {"max", Maximum}});
  const Value x = node.input(0);
  const Value updates = node.input(2);
  if (node.text("reduction", "") != "mean") {
    return emit(op, {x, node.input(1), updates});
  }
  const auto wide = [](Value value) {
    return is_float(value.dtype()) ? widen(value) : cast(value, DType::I64);
  };
  const Value sums = emit(op, {wide(x), node.input(1), wide(updates)});
  const Value one = scalar_like(sums, 1);
  const Value counts =
      emit(op, {expand(one, {extents(x)}), node.input(1), expand(one, {extents(updates)})});
  // A mean of integers rounds down.
  return cast((is_float(x.dtype()) ? sums : sums - binary(Modulus, sums, counts)) / counts,
              x.dtype());
}

Results map_scatter_elements(const Node& node) {
  return scatter(node, ir::ScatterElements{node.integer("axis", 0)});
}

Results map_scatter_nd(const Node& node) {
  return scatter(node, ir::ScatterNd{});
}

Results map_tensor_scatter(const Node& node) {
  const Value cache = node.input(0);
  const Value update = node.input(1);
  const int64_t axis = cache.axis(node.integer("axis", -2));
  Value positions = along_axis(iota(extent(update, axis)), axis, cache.rank());
  if (node.optional_input(2)) {
    positions = positions + along_axis(node.input(2), 0, cache.rank());
  }
  if (node.choice<bool>("mode", {{"linear", false}, {"circular", true}})) {
    positions = binary(BinaryKind::Modulus, positions, extent(cache, axis));
  }
  return emit(ir::ScatterElements{axis}, {cache, expand(positions, {extents(update)}), update});
}

Results map_non_zero(const Node& node) {
  return emit(ir::NonZero{}, {node.input(0)});
}

Results map_compress(const Node& node) {
  const auto* axis = node.find<int64_t>("axis");
  const Value chosen = squeeze(emit(ir::NonZero{}, {node.input(1)}), {0});
  return axis != nullptr ? gather(node.input(0), chosen, *axis)
                         : gather(reshape(node.input(0), {-1}), chosen);
}

Results map_top_k(const Node& node) {
  node.ignore({"sorted"});
  const Value k =
      node.opset < 10 ? node.builder.integers({node.required<int64_t>("k")}) : node.input(1);
  return node.builder.add_node(ir::TopK{node.integer("axis", -1), node.flag("largest", true)},
                               {node.input(0), k});
}

// The dictionary order of a matrix's rows: a stable sort by each column, from the last to the
// first.
Value row_order(Value rows) {
  const LoopInputs inputs = {reshape(extent(rows, 1), {}), {}, {iota(extent(rows, 0))}, {rows}};
  return loop(*rows.builder, inputs, [](const Trip& trip) {
    const Value order = trip.carried[0];
    const Value keys = gather(gather(trip.captured[0], -1 - trip.iteration, 1), order);
    return Values{trip.condition, gather(order, sorting_order(keys))};
  })[0];
}

Results map_unique(const Node& node) {
  const int64_t axis = node.integer("axis", 0);
  const Value x =
      node.find<int64_t>("axis") != nullptr ? node.input(0) : reshape(node.input(0), {-1});
  const Value rows = flatten(move_axis(x, axis, 0), 1);
  const Value order = row_order(rows);
  const Value places = iota(extents(order));
  const Value sorted = gather(rows, order);
  const Value matches = cast(equal(sorted, gather(sorted, maximum(places - 1, 0))), DType::I64);
  const Value repeats = both(
      less(0, places), equal(squeeze(reduce(ReduceKind::Sum, matches, {1}), {1}), extent(rows, 1)));
  const Value is_new = 1 - cast(repeats, DType::I64);
  const Value starts = squeeze(emit(ir::NonZero{}, {is_new}), {0});
  const Value groups = emit(ir::CumulativeSum{}, {is_new, scalar_like(order, 0)}) - 1;
  Value firsts = gather(order, starts);
  Value inverse = emit(ir::ScatterElements{}, {groups, order, groups});
  Value counts = slice(concat({starts, extents(order)}, 0), 0, 1, to_end) - starts;
  if (!node.flag("sorted", true)) {
    const Value by_appearance = sorting_order(firsts);
    firsts = gather(firsts, by_appearance);
    inverse = gather(sorting_order(by_appearance), inverse);
    counts = gather(counts, by_appearance);
  }
  return {gather(x, firsts, axis), firsts, inverse, counts};
}

Results map_one_hot(const Node& node) {
  const Value indices = unsqueeze(cast(node.input(0), DType::I64), {node.integer("axis", -1)});
  const Value depth = reshape(cast(node.input(1), DType::I64), {});
  const Value classes =
      along_axis(iota(depth), indices.axis(node.integer("axis", -1)), indices.rank());
  const Value is_on = equal(select(less(indices, 0), indices + depth, indices), classes);
  return select(is_on, slice(node.input(2), 0, 1, 2), slice(node.input(2), 0, 0, 1));
}

// For the last two axes of x: how far above the main diagonal each element is.
Value diagonals(Value x) {
  return iota(extent(x, -1)) - unsqueeze(iota(extent(x, -2)), {1});
}

Results map_trilu(const Node& node) {
  const Value x = node.input(0);
  const Value k = node.optional_input(1) ? node.input(1) : node.builder.scalar(DType::I64, 0);
  const Value kept =
      node.flag("upper", true) ? less_or_equal(k, diagonals(x)) : less_or_equal(diagonals(x), k);
  return select(kept, x, scalar_like(x, 0));
}

Results map_eye_like(const Node& node) {
  const Value x = node.input(0);
  return cast(equal(diagonals(x), node.integer("k", 0)), node.dtype("dtype", x.dtype()));
}

Results map_reverse_sequence(const Node& node) {
  return reverse_sequences(node.input(0), node.input(1), node.integer("time_axis", 0),
                           node.integer("batch_axis", 1));
}

constexpr Mapping indexing_table[] = {
    {"Compress", map_compress},
    {"EyeLike", map_eye_like},
    {"Gather", map_gather, true},
    {"GatherElements", map_gather_elements},
    {"GatherND", map_gather_nd},
    {"NonZero", map_non_zero},
    {"OneHot", map_one_hot},
    {"ReverseSequence", map_reverse_sequence},
    {"Scatter", map_scatter_elements},
    {"ScatterElements", map_scatter_elements},
    {"ScatterND", map_scatter_nd},
    {"TensorScatter", map_tensor_scatter},
    {"TopK", map_top_k},
    {"Trilu", map_trilu},
    {"Unique", map_unique},
};

}  // namespace

constinit const std::span<const Mapping> indexing_mappings = indexing_table;

}  // namespace idaten::frontends::onnx
