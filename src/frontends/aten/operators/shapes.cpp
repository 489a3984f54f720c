// ATen's operators that make, rearrange or measure tensors.
#include <algorithm>

#include "frontends/aten/node.h"
#include "frontends/compositions.h"

namespace idaten::frontends::aten {
namespace {

Results map_size(const Node& node) {
  const Value x = node.input(0);
  return gather(extents(x), node.builder().scalar(DType::I64, x.axis(node.integer(1))));
}

Results map_view(const Node& node) {
  return reshape(node.input(0), node.sizes(1));
}

Results map_permute(const Node& node) {
  const Value x = node.input(0);
  std::vector<size_t> permutation;
  for (const int64_t axis : node.list(1)) {
    permutation.push_back(x.axis(axis));
  }
  require(std::ssize(permutation) == x.rank(), "a place for each axis");
  return transpose(x, std::move(permutation));
}

// An axis of another extent than 1 stays.
Results map_squeeze(const Node& node) {
  const Value x = node.input(0);
  List axes = x.rank() == 0 ? List{} : node.list(1);
  std::erase_if(axes, [&](int64_t axis) { return node.tensor(0).shape[x.axis(axis)] != 1; });
  return squeeze(x, axes);
}

Results map_unsqueeze(const Node& node) {
  return unsqueeze(node.input(0), {node.integer(1)});
}

Results map_expand(const Node& node) {
  std::vector<Integers> sizes = node.sizes(1);
  for (Integers& size : sizes) {
    size.number = size.number == -1 ? 1 : size.number;
  }
  return expand(node.input(0), sizes);
}

Results map_repeat(const Node& node) {
  const std::vector<Integers> counts = node.sizes(1);
  const Value x = node.input(0);
  return tile(unsqueeze(x, axis_range(0, std::ssize(counts) - x.rank())),
              node.builder().join(counts));
}

Results map_slice(const Node& node) {
  enum { X, Axis, Start, End, Step };
  return slice(node.input(X), node.integer(Axis), node.has(Start) ? node.index(Start) : 0,
               node.has(End) ? node.index(End) : to_end, node.integer(Step));
}

Results map_select(const Node& node) {
  const int64_t axis = node.integer(1);
  if (node.is_tensor(2)) {
    return gather(node.input(0), node.input(2), axis);
  }
  const int64_t index = node.integer(2);
  const int64_t end = index == -1 || index == to_end ? to_end : index + 1;
  return squeeze(slice(node.input(0), axis, index, end), {axis});
}

Results map_split(const Node& node) {
  Values parts;
  Value begin = node.builder().integers({0});
  for (const Integers& size : node.sizes(1)) {
    const Value end = begin + node.builder().join({size});
    parts.push_back(slice(node.input(0), node.integer(2), begin, end));
    begin = end;
  }
  return parts;
}

Results map_flip(const Node& node) {
  Value x = node.input(0);
  for (const int64_t axis : node.list(1)) {
    x = slice(x, axis, -1, -to_end, -1);
  }
  return x;
}

// An empty vector may stand among tensors of any rank.
Results map_cat(const Node& node) {
  Values parts;
  for (const Value part : node.inputs(0)) {
    require(static_cast<bool>(part), "tensors to join");
    if (part.shape() != Shape{0}) {
      parts.push_back(cast(part, node.result_dtype()));
    }
  }
  refuse_if(parts.empty(), "only empty tensors");
  return concat(parts, node.integer(1));
}

// The amounts are pairs, for the last axis first.
template <ir::PadMode Mode>
Results map_pad(const Node& node) {
  const Value x = node.input(0);
  const std::vector<Integers> pairs = node.sizes(1);
  require(pairs.size() % 2 == 0 && std::ssize(pairs) <= 2 * x.rank(), "two amounts for an axis");
  std::vector<Integers> amounts(2 * x.rank(), 0);
  for (int64_t place = 0; place < std::ssize(pairs); ++place) {
    amounts[(place % 2 + 1) * x.rank() - 1 - place / 2] = pairs[place];
  }
  const Value fill = node.has(2) ? node.operand(2, x.dtype()) : Value{};
  return emit(ir::Pad{Mode}, {x, node.builder().join(amounts), fill});
}

Results map_full(const Node& node) {
  return expand(node.operand(1, node.result_dtype()), node.sizes(0));
}

Results map_full_like(const Node& node) {
  return expand(node.operand(1, node.result_dtype()), {extents(node.input(0))});
}

Results map_scalar_tensor(const Node& node) {
  return node.operand(0, node.result_dtype());
}

Results map_copy_into(const Node& node) {
  return expand(node.input(1), {extents(node.input(0))});
}

// PyTorch counts the elements of a float range in f64.
Results map_arange(const Node& node) {
  const DType dtype = is_float(node.result_dtype()) ? DType::F64 : DType::I64;
  return emit(ir::Range{},
              {node.operand(0, dtype), node.operand(1, dtype), node.operand(2, dtype)});
}

constexpr Mapping shape_table[] = {
    {".arange.start_step", map_arange},
    {".cat", map_cat},
    {".constant_pad_nd", map_pad<ir::PadMode::Constant>},
    {".copy", map_copy_into},
    {".expand_copy", map_expand},
    {".flip", map_flip},
    {".full", map_full},
    {".full_like", map_full_like},
    {".permute_copy", map_permute},
    {".reflection_pad1d .reflection_pad2d .reflection_pad3d", map_pad<ir::PadMode::Reflect>},
    {".repeat", map_repeat},
    {".replication_pad1d .replication_pad2d .replication_pad3d", map_pad<ir::PadMode::Edge>},
    {".scalar_tensor", map_scalar_tensor},
    {".select_copy.int", map_select},
    {".slice_copy.Tensor", map_slice},
    {".split_with_sizes_copy", map_split},
    {".squeeze_copy.dim .squeeze_copy.dims", map_squeeze},
    {".sym_size.int", map_size},
    {".unsqueeze_copy", map_unsqueeze},
    {".view_copy", map_view},
};

}  // namespace

constinit const std::span<const Mapping> shape_mappings = shape_table;

}  // namespace idaten::frontends::aten
