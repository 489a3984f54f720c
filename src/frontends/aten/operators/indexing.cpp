// ATen's operators that pick or place elements by their indices.
#include <algorithm>

#include "frontends/aten/operators/quantisation.h"

namespace idaten::frontends::aten {
namespace {

// Index tensors for neighbouring axes, broadcast and stacked along a new last axis.
struct Coordinates {
  Value indices;
  int64_t first_axis = 0;
  int64_t axes = 0;
};

Coordinates read_coordinates(const Node& node) {
  Values given = node.inputs(1);
  while (!given.empty() && !given.back()) {
    given.pop_back();
  }
  const auto first = std::ranges::find_if(given, &Value::operator bool);
  const Coordinates place = {{}, first - given.begin(), given.end() - first};
  given.erase(given.begin(), first);
  require(!given.empty(), "an index");
  Value all = node.builder().scalar(DType::I64, 0);
  for (const Value index : given) {
    refuse_if(!index, "indices for axes that are not neighbours");
    refuse_if(index.dtype() != DType::I64 && index.dtype() != DType::I32, "a mask as an index");
    all = expand(all, {extents(index)});
  }
  for (Value& index : given) {
    index = unsqueeze(expand(cast(index, DType::I64), {extents(all)}), {-1});
  }
  return {concat(given, -1), place.first_axis, place.axes};
}

// Swaps the first `leading` axes with the `count` that follow them.
Value to_front(Value x, int64_t leading, int64_t count) {
  require(leading + count <= x.rank(), "no more indices than axes");
  const List axes = axis_range(0, x.rank());
  std::vector<size_t> order(axes.begin(), axes.end());
  std::rotate(order.begin(), order.begin() + leading, order.begin() + leading + count);
  return leading == 0 || count == 0 ? x : transpose(x, std::move(order));
}

Results map_index(const Node& node) {
  const auto [indices, first_axis, axes] = read_coordinates(node);
  if (axes == 1) {
    return gather(node.input(0), squeeze(indices, {-1}), first_axis);
  }
  const Value y = emit(ir::GatherNd{}, {to_front(node.input(0), first_axis, axes), indices});
  return to_front(y, indices.rank() - 1, first_axis);
}

Results map_index_put(const Node& node) {
  enum { X, Indices, Updates, Accumulates };
  const Value x = node.input(X);
  const auto [indices, first_axis, axes] = read_coordinates(node);
  const Value updates =
      expand(node.operand(Updates, x.dtype()),
             {extents(x, 0, first_axis), extents(indices, 0, -1), extents(x, first_axis + axes)});
  const ir::ScatterNd op = {node.flag(Accumulates) ? std::optional(BinaryKind::Add) : std::nullopt};
  const Value y = emit(op, {to_front(x, first_axis, axes), indices,
                            to_front(updates, first_axis, indices.rank() - 1)});
  return to_front(y, axes, first_axis);
}

Results map_embedding(const Node& node) {
  const Value packed = packed_embedding(node);
  return packed ? packed : gather(node.input(0), node.input(1));
}

Results map_index_select(const Node& node) {
  return gather(node.input(0), reshape(node.input(2), {-1}), node.integer(1));
}

Results map_gather(const Node& node) {
  return emit(ir::GatherElements{node.integer(1)}, {node.input(0), node.input(2)});
}

constexpr Mapping indexing_table[] = {
    {".embedding", map_embedding},       {".gather", map_gather},
    {".index.Tensor", map_index},        {".index_put", map_index_put},
    {".index_select", map_index_select},
};

}  // namespace

constinit const std::span<const Mapping> indexing_mappings = indexing_table;

}  // namespace idaten::frontends::aten
