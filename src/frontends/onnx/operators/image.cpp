// ONNX's convolutions, poolings and resamplings.
#include "frontends/onnx/operators/image.h"

#include <algorithm>

#include "frontends/window_axis.h"
#include "ir/window.h"

namespace idaten::frontends::onnx {
namespace {

ir::Window read_pool_window(const Node& node) {
  return read_window(node, node.required<List>("kernel_shape"));
}

Results map_conv(const Node& node) {
  return emit(read_convolution(node, node.input(1)),
              {node.input(0), node.input(1), node.optional_input(2)});
}

Results map_conv_transpose(const Node& node) {
  ir::Convolution op = read_convolution(node, node.input(1));
  op.transposed = true;
  const List padding = node.list("output_padding");
  const List shape = node.list("output_shape");
  op.output_padding.assign(padding.begin(), padding.end());
  // Some exporters include the batch and the channels.
  op.output_extents.assign(shape.end() - std::min(shape.size(), op.window.axes.size()),
                           shape.end());
  return emit(op, {node.input(0), node.input(1), node.optional_input(2)});
}

// An index into x whose spatial part is row-major, with that part made column-major.
Value to_column_major(Value indices, Value x) {
  Value transposed = scalar_like(indices, 0);
  for (int64_t axis = x.rank() - 1; axis >= 2; --axis) {
    transposed =
        transposed * extent(x, axis) + binary(BinaryKind::Modulus, indices, extent(x, axis));
    indices = indices / extent(x, axis);
  }
  return indices * product(extents(x, 2)) + transposed;
}

Results map_max_pool(const Node& node) {
  const Value x = node.input(0);
  const ir::PoolKind kind = node.wants(1) ? ir::PoolKind::ArgMaximum : ir::PoolKind::Maximum;
  Results results = node.builder.add_node(ir::Pool{kind, read_pool_window(node)}, {x});
  if (node.flag("storage_order") && node.wants(1)) {
    results[1] = to_column_major(results[1], x);
  }
  return results;
}

Results map_average_pool(const Node& node) {
  const ir::Window window = read_pool_window(node);
  const bool counts_padding = node.flag("count_include_pad");
  // ONNX's tests count the part of a dilated window that overhangs the padding, but not that of a
  // plain one, and ONNX Runtime counts neither.
  const bool dilated = std::ranges::max(window.axes, {}, &ir::WindowAxis::dilation).dilation > 1;
  refuse_if(dilated && counts_padding && window.ceil_mode,
            "dilations, count_include_pad and ceil_mode together");
  return emit(
      ir::Pool{counts_padding ? ir::PoolKind::AverageWithPadding : ir::PoolKind::Average, window},
      {node.input(0)});
}

Value power(Value x, double exponent) {
  return binary(BinaryKind::Pow, x, scalar_like(x, exponent));
}

// A window that overhangs the padding averages fewer elements, so rounding up is done by padding.
Results map_lp_pool(const Node& node) {
  const Value x = widen(node.input(0));
  const auto p = static_cast<double>(node.count("p", 2));
  ir::Window window = read_pool_window(node);
  double taps = 1;
  for (size_t axis = 0; axis < window.axes.size(); ++axis) {
    ir::WindowAxis& along = window.axes[axis];
    taps *= static_cast<double>(along.size);
    if (window.ceil_mode && window.padding == ir::Padding::Explicit) {
      const ir::PlacedAxis placed = ir::place_window(window, axis, x.fixed_extent(axis + 2));
      const auto reach = static_cast<int64_t>((placed.output - 1) * along.stride +
                                              (along.size - 1) * along.dilation + 1);
      along.pad_after = std::max<int64_t>(reach - along.pad_before - placed.input, 0);
    }
  }
  window.ceil_mode = false;
  const Value mean = emit(ir::Pool{ir::PoolKind::AverageWithPadding, window},
                          {power(unary(UnaryKind::Abs, x), p)});
  return cast(power(mean * taps, 1 / p), node.input(0).dtype());
}

template <ReduceKind Kind>
Results map_global_pool(const Node& node) {
  return reduce(Kind, node.input(0), axis_range(2, node.input(0).rank()));
}

Results map_global_lp_pool(const Node& node) {
  const Value x = widen(node.input(0));
  const auto p = static_cast<double>(node.count("p", 2));
  const Value sum =
      reduce(ReduceKind::Sum, power(unary(UnaryKind::Abs, x), p), axis_range(2, x.rank()));
  return cast(power(sum, 1 / p), node.input(0).dtype());
}

Results map_max_unpool(const Node& node) {
  return emit(ir::Unpool{read_pool_window(node)},
              {node.input(0), node.input(1), node.optional_input(2)});
}

ir::Interpolation read_interpolation(const Node& node, std::string_view otherwise) {
  using enum ir::Interpolation;
  return node.choice<ir::Interpolation>("mode",
                                        {{otherwise, otherwise == "nearest" ? Nearest : Linear},
                                         {"nearest", Nearest},
                                         {"linear", Linear},
                                         {"bilinear", Linear},
                                         {"cubic", Cubic},
                                         {"bicubic", Cubic}});
}

Results map_upsample(const Node& node) {
  const auto* listed = node.find<std::vector<float>>("scales");
  const Value scales = listed != nullptr
                           ? node.builder.constant({DType::F32, {listed->size()}}, listed->data())
                           : node.input(1);
  return emit(ir::Resize{read_interpolation(node, "nearest"), ir::Coordinates::Asymmetric,
                         ir::Rounding::Floor},
              {node.input(0), {}, scales});
}

Results map_resize(const Node& node) {
  if (node.opset < 11) {
    return map_upsample(node);
  }
  using enum ir::Coordinates;
  using enum ir::Rounding;
  using enum ir::AspectRatio;
  const ir::Resize op = {
      .interpolation = read_interpolation(node, "nearest"),
      .coordinates = node.choice<ir::Coordinates>("coordinate_transformation_mode",
                                                  {{"half_pixel", HalfPixel},
                                                   {"half_pixel_symmetric", HalfPixelSymmetric},
                                                   {"pytorch_half_pixel", PytorchHalfPixel},
                                                   {"align_corners", AlignCorners},
                                                   {"asymmetric", Asymmetric},
                                                   {"tf_half_pixel_for_nn", TfHalfPixelForNearest},
                                                   {"tf_crop_and_resize", Crop}}),
      .rounding = node.choice<ir::Rounding>("nearest_mode", {{"round_prefer_floor", HalfDown},
                                                             {"round_prefer_ceil", HalfUp},
                                                             {"floor", Floor},
                                                             {"ceil", Ceil}}),
      .aspect_ratio = node.choice<ir::AspectRatio>(
          "keep_aspect_ratio_policy",
          {{"stretch", Stretch}, {"not_larger", NotLarger}, {"not_smaller", NotSmaller}}),
      .axes = node.list("axes"),
      .cubic_coefficient = node.real("cubic_coeff_a", -0.75F),
      .exclude_outside = node.flag("exclude_outside"),
      .antialias = node.flag("antialias"),
      .outside_value = node.real("extrapolation_value", 0)};
  return emit(
      op, {node.input(0), node.optional_input(1), node.optional_input(2), node.optional_input(3)});
}

Results map_grid_sample(const Node& node) {
  using enum ir::Border;
  const auto border = node.choice<ir::Border>(
      "padding_mode", {{"zeros", Zeros}, {"border", Edge}, {"reflection", Reflect}});
  return emit(
      ir::GridSample{read_interpolation(node, "linear"), border, node.flag("align_corners")},
      {node.input(0), node.input(1)});
}

// Each image's matrix times the homogeneous coordinates, from -1 to 1, of every position.
Results map_affine_grid(const Node& node) {
  const Value theta = widen(node.input(0));
  const Value grid = slice(node.input(1), 0, 2, to_end);
  const int64_t rank = grid.fixed_extent(0);
  require(rank == 2 || rank == 3, "two or three spatial axes");
  const bool to_corners = node.flag("align_corners");
  Values coordinates;
  for (int64_t axis = rank - 1; axis >= 0; --axis) {
    const Value size = slice(grid, 0, axis, axis + 1);
    const Value index = cast(iota(size), theta.dtype());
    const Value count = cast(size, theta.dtype());
    const Value position =
        to_corners ? index * 2 / maximum(count - 1, 1) - 1 : (index * 2 + 1) / count - 1;
    coordinates.push_back(expand(along_axis(position, axis, rank + 1), {grid, 1}));
  }
  coordinates.push_back(expand(scalar_like(theta, 1), {grid, 1}));
  const Value points =
      matmul(reshape(concat(coordinates, -1), {-1, rank + 1}), transpose(theta, {0, 2, 1}));
  return cast(reshape(points, {extent(theta, 0), grid, rank}), node.input(0).dtype());
}

constexpr Mapping image_table[] = {
    {"AffineGrid", map_affine_grid},
    {"AveragePool", map_average_pool},
    {"Conv", map_conv},
    {"ConvTranspose", map_conv_transpose},
    {"GlobalAveragePool", map_global_pool<ReduceKind::Mean>},
    {"GlobalLpPool", map_global_lp_pool},
    {"GlobalMaxPool", map_global_pool<ReduceKind::Maximum>},
    {"GridSample", map_grid_sample},
    {"LpPool", map_lp_pool},
    {"MaxPool", map_max_pool},
    {"MaxUnpool", map_max_unpool},
    {"Resize", map_resize},
    {"Upsample", map_upsample},
};

}  // namespace

ir::Window read_window(const Node& node, const List& sizes) {
  using enum ir::Padding;
  const size_t rank = sizes.size();
  require(rank > 0, "a window with at least one axis");
  const auto per_axis = [&](std::string_view name, size_t count, int64_t otherwise) {
    List values = node.list(name);
    require(values.empty() || values.size() == count,
            "strides, dilations and pads that fit its window");
    values.resize(count, otherwise);
    return values;
  };
  const List strides = per_axis("strides", rank, 1);
  const List dilations = per_axis("dilations", rank, 1);
  List pads = per_axis("pads", 2 * rank, 0);
  ir::Window window = {.padding = node.choice<ir::Padding>("auto_pad", {{"NOTSET", Explicit},
                                                                        {"", Explicit},
                                                                        {"VALID", Explicit},
                                                                        {"SAME_UPPER", SameUpper},
                                                                        {"SAME_LOWER", SameLower}}),
                       .ceil_mode = node.flag("ceil_mode")};
  if (node.text("auto_pad", "") == "VALID") {
    std::ranges::fill(pads, 0);
    window.ceil_mode = false;
  }
  for (size_t axis = 0; axis < rank; ++axis) {
    window.axes.push_back(
        window_axis(sizes[axis], strides[axis], dilations[axis], pads[axis], pads[rank + axis]));
  }
  return window;
}

ir::Convolution read_convolution(const Node& node, Value weight) {
  List sizes = node.list("kernel_shape");
  if (sizes.empty()) {
    for (const int64_t axis : axis_range(2, weight.rank())) {
      sizes.push_back(weight.fixed_extent(axis));
    }
  }
  return {read_window(node, sizes), static_cast<size_t>(node.count("group", 1))};
}

constinit const std::span<const Mapping> image_mappings = image_table;

}  // namespace idaten::frontends::onnx
