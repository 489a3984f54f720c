// ONNX's constants, and its operators that reshape, cut, join or repeat tensors.
#include "frontends/compositions.h"
#include "frontends/onnx/node.h"

namespace idaten::frontends::onnx {
namespace {

Results map_constant(const Node& node) {
  if (const auto* value = node.find<ConstantView>("value")) {
    return node.constants.add(node.builder, *value);
  }
  if (const auto* value = node.find<int64_t>("value_int")) {
    return node.builder.constant({DType::I64, {}}, value);
  }
  if (const auto* value = node.find<float>("value_float")) {
    return node.builder.constant({DType::F32, {}}, value);
  }
  if (const auto* values = node.find<std::vector<float>>("value_floats")) {
    return node.builder.constant({DType::F32, {values->size()}}, values->data());
  }
  if (const auto* values = node.find<List>("value_ints")) {
    return node.builder.integers(*values);
  }
  fail(ErrorCode::Unsupported, "a value other than a dense tensor of numbers");
}

Results map_constant_of_shape(const Node& node) {
  const auto* value = node.find<ConstantView>("value");
  const Value element = value != nullptr ? node.constants.add(node.builder, *value)
                                         : node.builder.scalar(DType::F32, 0);
  require(element.shape().elements() == 1, "a value of one element");
  return expand(node.builder.constant({element.dtype(), {}}, element.info().literal->bytes.data()),
                {node.input(0)});
}

Results map_identity(const Node& node) {
  return node.input(0);
}

Results map_shape(const Node& node) {
  return extents(node.input(0), node.integer("start", 0), node.integer("end", to_end));
}

Results map_size(const Node& node) {
  return reshape(product(extents(node.input(0))), {});
}

Results map_range(const Node& node) {
  node.ignore({"stash_type"});
  return emit(ir::Range{}, {node.input(0), node.input(1), node.input(2)});
}

Results map_reshape(const Node& node) {
  return emit(ir::Reshape{node.flag("allowzero")}, {node.input(0), node.list_input(1, "shape")});
}

Results map_flatten(const Node& node) {
  return flatten(node.input(0), node.integer("axis", 1));
}

template <typename Op>
Results map_with_axes(const Node& node) {
  return emit(Op{}, {node.input(0), node.list_input(1, "axes")});
}

Results map_transpose(const Node& node) {
  const List permutation = node.list("perm");
  return transpose(node.input(0), {permutation.begin(), permutation.end()});
}

Results map_expand(const Node& node) {
  return expand(node.input(0), {node.input(1)});
}

Results map_slice(const Node& node) {
  return emit(ir::Slice{}, {node.input(0), node.list_input(1, "starts"), node.list_input(2, "ends"),
                            node.list_input(3, "axes"), node.optional_input(4)});
}

Results map_concat(const Node& node) {
  require(!node.inputs.empty(), "an input");
  return concat(node.inputs_from(0), node.required<int64_t>("axis"));
}

Results map_split(const Node& node) {
  const Value x = node.input(0);
  const int64_t axis = node.integer("axis", 0);
  const Value sizes = node.list_input(1, "split");
  const auto count = static_cast<int64_t>(node.output_count());
  require(count > 0 && node.integer("num_outputs", count) == count, "as many outputs as it says");
  require(!sizes || sizes.shape().matches({node.output_count()}), "a size for each output");
  const Value total = extent(x, axis);
  const Value even = sizes ? Value{} : (total + (count - 1)) / count;
  Results parts;
  Value begin = node.builder.integers({0});
  for (int64_t part = 0; part < count; ++part) {
    const Value end = begin + (sizes ? slice(cast(sizes, DType::I64), 0, part, part + 1) : even);
    parts.push_back(slice(x, axis, begin, end));
    begin = end;
  }
  const auto known = [](Value number) { return number.info().literal; };
  require(!sizes || !known(begin) || !known(total) || *known(begin) == *known(total),
          "sizes that add up to the axis");
  return parts;
}

Results map_tile(const Node& node) {
  return tile(node.input(0), node.input(1));
}

Results map_pad(const Node& node) {
  using enum ir::PadMode;
  const auto mode = node.choice<ir::PadMode>(
      "mode", {{"constant", Constant}, {"reflect", Reflect}, {"edge", Edge}, {"wrap", Wrap}});
  const Value x = node.input(0);
  const auto* fill = node.find<float>("value");
  Value value = fill != nullptr ? scalar_like(x, *fill) : node.optional_input(2);
  value = value && value.shape().elements() == 0 ? Value{} : value;
  return emit(ir::Pad{mode}, {x, node.list_input(1, "pads"), value, node.optional_input(3)});
}

// Negative amounts crop. The odd element is added or taken at the end.
Results map_center_crop_pad(const Node& node) {
  const Value x = node.input(0);
  const Value axes = node.builder.integers(node.list("axes", axis_range(0, x.rank())));
  const Value growth = cast(node.input(1), DType::I64) - gather(extents(x), axes);
  const Value before = growth / 2;
  return emit(ir::Pad{}, {x, concat({before, growth - before}, 0), {}, axes});
}

// In DCR order the place within a block counts slower than the channel; in CRD order, faster.
bool has_channel_first(const Node& node) {
  return node.choice<bool>("mode", {{"DCR", false}, {"CRD", true}});
}

Results map_depth_to_space(const Node& node) {
  const Value x = node.input(0);
  const int64_t block = node.count("blocksize");
  const Value channels = extent(x, 1) / (block * block);
  const Value blocks =
      has_channel_first(node)
          ? transpose(reshape(x, {extent(x, 0), channels, block, block, extents(x, 2)}),
                      {0, 1, 4, 2, 5, 3})
          : transpose(reshape(x, {extent(x, 0), block, block, channels, extents(x, 2)}),
                      {0, 3, 4, 1, 5, 2});
  return reshape(blocks, {extent(x, 0), channels, extents(x, 2) * block});
}

Results map_space_to_depth(const Node& node) {
  const Value x = node.input(0);
  const int64_t block = node.count("blocksize");
  const Value height = extent(x, 2) / block;
  const Value width = extent(x, 3) / block;
  const Value blocks = reshape(x, {extents(x, 0, 2), height, block, width, block});
  return reshape(has_channel_first(node) ? transpose(blocks, {0, 1, 3, 5, 2, 4})
                                         : transpose(blocks, {0, 3, 5, 1, 2, 4}),
                 {extent(x, 0), extent(x, 1) * (block * block), height, width});
}

constexpr Mapping shape_table[] = {
    {"CenterCropPad", map_center_crop_pad},
    {"Concat", map_concat},
    {"Constant", map_constant},
    {"ConstantOfShape", map_constant_of_shape},
    {"DepthToSpace", map_depth_to_space},
    {"Expand", map_expand},
    {"Flatten", map_flatten},
    {"Identity", map_identity, true},
    {"Pad", map_pad},
    {"Range", map_range},
    {"Reshape", map_reshape},
    {"Shape", map_shape},
    {"Size", map_size},
    {"Slice", map_slice},
    {"SpaceToDepth", map_space_to_depth},
    {"Split", map_split},
    {"Squeeze", map_with_axes<ir::Squeeze>},
    {"Tile", map_tile},
    {"Transpose", map_transpose},
    {"Unsqueeze", map_with_axes<ir::Unsqueeze>},
};

}  // namespace

constinit const std::span<const Mapping> shape_mappings = shape_table;

}  // namespace idaten::frontends::onnx
