// TFLite's poolings and resamplings, and its moves between space, depth and batch.
#include "frontends/tflite/operators/image.h"

#include <algorithm>

#include "frontends/window_axis.h"

namespace idaten::frontends::tflite {
namespace {

Value pool(const Node& node, ir::PoolKind kind, Value x) {
  const Options& options = node.options;
  const ir::Window window = read_window(options, {options.filter_height, options.filter_width});
  const bool is_global = options.padding == Padding::Valid && x.shape()[2] == window.axes[0].size &&
                         x.shape()[3] == window.axes[1].size;
  return is_global && kind == ir::PoolKind::Average ? reduce(ReduceKind::Mean, x, {2, 3})
                                                    : emit(ir::Pool{kind, window}, {x});
}

template <ir::PoolKind Kind>
Results map_pool(const Node& node) {
  return {node.activated(pool(node, Kind, read_image(node, 0))), image_form};
}

Results map_l2_pool(const Node& node) {
  const Value squares = unary(UnaryKind::Square, read_image(node, 0));
  return {node.activated(unary(UnaryKind::Sqrt, pool(node, ir::PoolKind::Average, squares))),
          image_form};
}

template <ir::Interpolation Interpolation>
Results map_resize(const Node& node) {
  using enum ir::Coordinates;
  const Options& options = node.options;
  refuse_if(options.align_corners && options.half_pixel_centres,
            "both align_corners and half_pixel_centers");
  const auto centred =
      Interpolation == ir::Interpolation::Nearest ? TfHalfPixelForNearest : HalfPixel;
  const ir::Resize op = {
      .interpolation = Interpolation,
      .coordinates = options.align_corners        ? AlignCorners
                     : options.half_pixel_centres ? centred
                                                  : Asymmetric,
      .rounding = options.align_corners ? ir::Rounding::HalfUp : ir::Rounding::Floor,
      .axes = {2, 3}};
  return {emit(op, {read_image(node, 0), {}, {}, node.vector(1)}), image_form};
}

int64_t block_of(const Node& node) {
  require(node.options.block > 0 && node.rank(0) == 4, "an image and a positive block size");
  return node.options.block;
}

Results map_depth_to_space(const Node& node) {
  const int64_t block = block_of(node);
  const Value x = node.raw(0);
  const Value depth = extent(x, 3) / (block * block);
  const Value blocks = reshape(x, {extents(x, 0, 3), block, block, depth});
  return reshape(transpose(blocks, {0, 1, 3, 2, 4, 5}),
                 {extent(x, 0), extents(x, 1, 3) * block, depth});
}

Results map_space_to_depth(const Node& node) {
  const int64_t block = block_of(node);
  const Value x = node.raw(0);
  const Value height = extent(x, 1) / block;
  const Value width = extent(x, 2) / block;
  const Value blocks = reshape(x, {extent(x, 0), height, block, width, block, extent(x, 3)});
  return reshape(transpose(blocks, {0, 1, 3, 2, 4, 5}),
                 {extent(x, 0), height, width, extent(x, 3) * (block * block)});
}

List blocks_of(const Node& node) {
  List blocks = node.list(1);
  require(std::ssize(blocks) < node.rank(0) &&
              std::ranges::all_of(blocks, [](int64_t size) { return size > 0; }),
          "a positive block size for each spatial axis");
  return blocks;
}

// Pads the spatial axes by a matrix that has a row for each.
Value pad_space(Value x, Value amounts, size_t axes) {
  return emit(ir::Pad{}, {x,
                          reshape(transpose(amounts, {1, 0}), {-1}),
                          {},
                          x.builder->integers(axis_range(1, static_cast<int64_t>(axes) + 1))});
}

// One axis at a time. The place within a block counts slower than the batch.
Results map_space_to_batch(const Node& node) {
  const List blocks = blocks_of(node);
  Value x = pad_space(node.real(0), node.integers(2), blocks.size());
  for (int64_t axis = std::ssize(blocks); axis > 0; --axis) {
    const int64_t block = blocks[axis - 1];
    const Value count = extent(x, axis) / block;
    const Value split = reshape(x, {extents(x, 0, axis), count, block, extents(x, axis + 1)});
    x = reshape(move_axis(split, axis + 1, 0),
                {extent(x, 0) * block, extents(x, 1, axis), count, extents(x, axis + 1)});
  }
  return x;
}

Results map_batch_to_space(const Node& node) {
  const List blocks = blocks_of(node);
  Value x = node.raw(0);
  for (int64_t axis = 1; axis <= std::ssize(blocks); ++axis) {
    const int64_t block = blocks[axis - 1];
    const Value batch = extent(x, 0) / block;
    x = reshape(move_axis(reshape(x, {block, batch, extents(x, 1)}), 0, axis + 1),
                {batch, extents(x, 1, axis), extent(x, axis) * block, extents(x, axis + 1)});
  }
  return pad_space(x, 0 - node.integers(2), blocks.size());
}

constexpr Mapping image_table[] = {
    {"AVERAGE_POOL_2D", map_pool<ir::PoolKind::Average>},
    {"BATCH_TO_SPACE_ND", map_batch_to_space},
    {"DEPTH_TO_SPACE", map_depth_to_space},
    {"L2_POOL_2D", map_l2_pool},
    {"MAX_POOL_2D", map_pool<ir::PoolKind::Maximum>},
    {"RESIZE_BILINEAR", map_resize<ir::Interpolation::Linear>},
    {"RESIZE_NEAREST_NEIGHBOR", map_resize<ir::Interpolation::Nearest>},
    {"SPACE_TO_BATCH_ND", map_space_to_batch},
    {"SPACE_TO_DEPTH", map_space_to_depth},
};

}  // namespace

ir::Window read_window(const Options& options, const List& sizes) {
  require(options.padding == Padding::Same || options.padding == Padding::Valid, "a known padding");
  const List strides = {options.stride_depth, options.stride_height, options.stride_width};
  const List dilations = {options.dilation_depth, options.dilation_height, options.dilation_width};
  ir::Window window = {.padding = options.padding == Padding::Same ? ir::Padding::SameUpper
                                                                   : ir::Padding::Explicit};
  size_t axis = strides.size() - sizes.size();
  for (const int64_t size : sizes) {
    window.axes.push_back(window_axis(size, strides[axis], dilations[axis]));
    ++axis;
  }
  return window;
}

Value read_image(const Node& node, size_t input, int64_t spatial_axes) {
  if (node.rank(input) != spatial_axes + 2) {
    fail(ErrorCode::InvalidArgument, "it needs an image of {} axes, not of {}", spatial_axes + 2,
         node.rank(input));
  }
  return node.real(input, image_form);
}

constinit const std::span<const Mapping> image_mappings = image_table;

}  // namespace idaten::frontends::tflite
