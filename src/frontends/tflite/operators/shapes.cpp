// TFLite's operators that reshape, cut, join, pad or repeat tensors.
#include <algorithm>

#include "frontends/compositions.h"
#include "frontends/tflite/node.h"

namespace idaten::frontends::tflite {
namespace {

// The axes of a value in this form, in the file's order.
Value axes_in(const Node& node, Form form) {
  List axes = axis_range(0, node.rank(0));
  for (int64_t& axis : axes) {
    axis = axis_in(form, axis, node.rank(0));
  }
  return node.builder.integers(axes);
}

// A scalar's shape is written as [0] in the options of old files.
Results map_reshape(const Node& node) {
  const std::vector<int32_t>& listed = node.options.list;
  if (node.has(1) && node.rank(1) == 1) {
    return reshape(node.raw(0), {node.integers(1)});
  }
  const bool is_scalar = listed.size() == 1 && listed[0] == 0;
  return reshape(node.raw(0), {listed.begin(), is_scalar ? listed.begin() : listed.end()});
}

Results map_squeeze(const Node& node) {
  const std::vector<int32_t>& axes = node.options.list;
  return axes.empty() ? emit(ir::Squeeze{}, {node.raw(0)})
                      : squeeze(node.raw(0), {axes.begin(), axes.end()});
}

Results map_expand_dims(const Node& node) {
  return emit(ir::Unsqueeze{}, {node.raw(0), node.vector(1)});
}

Results map_transpose(const Node& node) {
  List order = node.list(1);
  require(std::ssize(order) == node.rank(0), "a place for each axis");
  for (int64_t& axis : order) {
    axis = node.axis(0, axis);
  }
  return node.reader.read(node.operand(0), order, false);
}

Results map_shape(const Node& node) {
  return gather(extents(node.raw(0, node.form(0))), axes_in(node, node.form(0)));
}

Results map_rank(const Node& node) {
  return node.builder.scalar(DType::I32, static_cast<double>(node.rank(0)));
}

Results map_fill(const Node& node) {
  return expand(reshape(node.raw(1), {}), {node.vector(0)});
}

Results map_range(const Node& node) {
  return emit(ir::Range{}, {node.raw(0), node.raw(1), node.raw(2)});
}

Results map_broadcast_to(const Node& node) {
  return expand(node.raw(0), {node.vector(1)});
}

Results map_broadcast_args(const Node& node) {
  const int64_t rank = std::max(node.vector(0).fixed_extent(0), node.vector(1).fixed_extent(0));
  require(rank <= static_cast<int64_t>(Shape::max_rank), "shapes of at most 8 axes");
  const auto padded = [&](Value shape) {
    return concat({node.builder.integers(List(rank - shape.fixed_extent(0), 1)), shape}, 0);
  };
  const Value left = padded(node.vector(0));
  const Value is_one = equal(left, 1);
  return select(is_one, padded(node.vector(1)), left);
}

Results map_tile(const Node& node) {
  return tile(node.raw(0), node.vector(1));
}

// Inputs may differ in their scales.
Results map_concatenation(const Node& node) {
  const Form form = node.common_form();
  const int64_t axis = axis_in(form, node.axis(0, node.options.axis), node.rank(0));
  Values parts;
  for (size_t input = 0; input < node.input_count(); ++input) {
    parts.push_back(node.real(input, form));
  }
  return {node.activated(concat(parts, axis)), form};
}

Results map_pack(const Node& node) {
  require(node.input_count() > 0, "an input");
  Values parts;
  for (size_t input = 0; input < node.input_count(); ++input) {
    parts.push_back(unsqueeze(node.raw(input), {node.options.axis}));
  }
  return concat(parts, node.options.axis);
}

Results map_unpack(const Node& node) {
  const Value x = node.raw(0);
  const int64_t axis = node.options.axis;
  Values parts;
  for (const int64_t index : axis_range(0, static_cast<int64_t>(node.output_count()))) {
    parts.push_back(squeeze(slice(x, axis, index, index + 1), {axis}));
  }
  return parts;
}

// A size of -1 takes what the others leave.
Results split(const Node& node, size_t input, int64_t given_axis, const List& sizes) {
  const Form form = node.form(input);
  const Value x = node.raw(input, form);
  const int64_t axis = axis_in(form, node.axis(input, given_axis), x.rank());
  require(!sizes.empty() && sizes.size() == node.output_count(), "a size for each output");
  Value rest = extent(x, axis);
  for (const int64_t size : sizes) {
    require(size >= -1, "sizes that are not negative");
    rest = size > 0 ? rest - size : rest;
  }
  const int64_t open = std::ranges::count(sizes, -1);
  if (const auto known = rest.info().literal) {
    const auto left = known->view().get<int64_t>(0);
    require(open == 0 ? left == 0 : left >= 0 && left % open == 0, "sizes that add up to the axis");
  }
  Values parts;
  Value begin = node.builder.integers({0});
  for (const int64_t size : sizes) {
    const Value end = size < 0 ? begin + rest / open : begin + size;
    parts.push_back(slice(x, axis, begin, end));
    begin = end;
  }
  return {parts, form};
}

Results map_split(const Node& node) {
  return split(node, 1, node.integer(0), List(node.output_count(), -1));
}

Results map_split_v(const Node& node) {
  return split(node, 0, node.integer(2), node.list(1));
}

Results map_slice(const Node& node) {
  const Form form = node.form(0);
  const Value begin = node.vector(1);
  const Value size = node.vector(2);
  const Value is_open = less(size, 0);
  const Value end = select(is_open, node.builder.integers({to_end}), begin + size);
  return {emit(ir::Slice{}, {node.raw(0, form), begin, end, axes_in(node, form)}), form};
}

// Python's indexing, with a bit in each mask for each entry between the brackets.
Results map_strided_slice(const Node& node) {
  const Options& options = node.options;
  const Form form = (options.new_axis_mask | options.shrink_mask) == 0 ? node.form(0) : Form::Plain;
  const List steps = node.list(3);
  require(steps.size() <= 2 * Shape::max_rank, "fewer entries");
  const Value begins = node.vector(1);
  const Value ends = options.end_is_offset ? begins + node.vector(2) : node.vector(2);
  Value x = node.raw(0, form);
  int64_t axis = 0;
  for (int64_t entry = 0; entry < std::ssize(steps); ++entry) {
    const auto has = [&](int32_t mask) { return (mask >> entry & 1) != 0; };
    if (has(options.ellipsis_mask)) {
      axis = x.rank();
      for (int64_t later = entry + 1; later < std::ssize(steps); ++later) {
        axis -= 1 - (options.new_axis_mask >> later & 1);
      }
      continue;
    }
    if (has(options.new_axis_mask)) {
      x = unsqueeze(x, {axis++});
      continue;
    }
    const int64_t step = steps[entry];
    const Integers begin =
        has(options.begin_mask) ? Integers(step > 0 ? 0 : -1) : slice(begins, 0, entry, entry + 1);
    if (has(options.shrink_mask)) {
      const Value first = node.builder.join({begin});
      const Value is_last = equal(first, -1);
      const Value end = select(is_last, node.builder.integers({to_end}), first + 1);
      x = squeeze(slice(x, axis, first, end), {axis});
      continue;
    }
    const Integers end = has(options.end_mask) ? Integers(step > 0 ? to_end : -to_end)
                                               : slice(ends, 0, entry, entry + 1);
    x = slice(x, axis_in(form, x.axis(axis++), x.rank()), begin, end, step);
  }
  return {x, form};
}

Results map_reverse(const Node& node) {
  Value x = node.raw(0);
  for (const int64_t axis : node.list(1)) {
    x = slice(x, axis, -1, -to_end, -1);
  }
  return x;
}

// The amounts have a row for each axis. A convolution can take in an image's padding.
Results pad(const Node& node, ir::PadMode mode) {
  require(node.integers(1).shape().matches({static_cast<size_t>(node.rank(0)), 2}),
          "two amounts for each axis");
  Value amounts = reshape(transpose(node.integers(1), {1, 0}), {-1});
  Form form = node.form(0);
  if (node.integers(1).info().literal) {
    const List rows = node.list(1);
    List columns(rows.size());
    for (size_t index = 0; index < rows.size(); ++index) {
      columns[index % 2 * (rows.size() / 2) + index / 2] = rows[index];
    }
    amounts = node.builder.integers(columns);
    const bool is_spatial = rows.size() == 8 && (rows[0] | rows[1] | rows[6] | rows[7]) == 0;
    form = is_spatial ? Form::ChannelsFirst : form;
  }
  const Value x = node.real(0, form);
  const Value fill = node.has(2) ? reshape(node.real(2), {}) : Value{};
  return {emit(ir::Pad{mode}, {x, amounts, fill, axes_in(node, form)}), form};
}

Results map_pad(const Node& node) {
  return pad(node, ir::PadMode::Constant);
}

Results map_mirror_pad(const Node& node) {
  if (!node.options.repeats_edge) {
    return pad(node, ir::PadMode::Reflect);
  }
  const List amounts = node.list(1);
  Value x = node.raw(0);
  require(std::ssize(amounts) == 2 * x.rank() &&
              std::ranges::all_of(amounts, [](int64_t amount) { return amount >= 0; }),
          "two amounts for each axis, none negative");
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t before = amounts[2 * axis];
    const int64_t after = amounts[2 * axis + 1];
    if (before != 0 || after != 0) {
      x = concat({slice(slice(x, axis, 0, before), axis, -1, -to_end, -1), x,
                  slice(x, axis, -1, -1 - after, -1)},
                 axis);
    }
  }
  return x;
}

template <Results (*Map)(const Node&)>
Results also_complex(const Node& node) {
  if (!node.operand(0).imaginary) {
    return Map(node);
  }
  return node.output(Map(node.with_part(false))[0].value, Map(node.with_part(true))[0].value);
}

constexpr Mapping shape_table[] = {
    {"BROADCAST_ARGS", map_broadcast_args},
    {"BROADCAST_TO", map_broadcast_to},
    {"CONCATENATION", map_concatenation},
    {"EXPAND_DIMS", also_complex<map_expand_dims>},
    {"FILL", map_fill},
    {"MIRROR_PAD", map_mirror_pad},
    {"PACK", map_pack},
    {"PAD", map_pad},
    {"PADV2", map_pad},
    {"RANGE", map_range},
    {"RANK", map_rank},
    {"RESHAPE", also_complex<map_reshape>},
    {"REVERSE_V2", map_reverse},
    {"SHAPE", map_shape},
    {"SLICE", map_slice},
    {"SPLIT", map_split},
    {"SPLIT_V", map_split_v},
    {"SQUEEZE", also_complex<map_squeeze>},
    {"STRIDED_SLICE", map_strided_slice},
    {"TILE", map_tile},
    {"TRANSPOSE", also_complex<map_transpose>},
    {"UNPACK", map_unpack},
};

}  // namespace

constinit const std::span<const Mapping> shape_mappings = shape_table;

}  // namespace idaten::frontends::tflite
