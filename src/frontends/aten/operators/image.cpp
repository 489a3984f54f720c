// ATen's convolutions, poolings and resamplings.
#include <algorithm>

#include "base/narrowing.h"
#include "frontends/aten/operators/quantisation.h"
#include "frontends/window_axis.h"

namespace idaten::frontends::aten {
namespace {

// One number stands for all axes.
List per_axis(List numbers, size_t axes) {
  require(numbers.size() == 1 || numbers.size() == axes, "lists that fit its window");
  numbers.resize(axes, int64_t{numbers[0]});
  return numbers;
}

ir::Window make_window(const List& sizes, List strides, List padding, List dilations) {
  strides = per_axis(strides.empty() ? sizes : strides, sizes.size());
  padding = per_axis(padding, sizes.size());
  dilations = per_axis(dilations, sizes.size());
  ir::Window window;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    window.axes.push_back(
        window_axis(sizes[axis], strides[axis], dilations[axis], padding[axis], padding[axis]));
  }
  return window;
}

Results map_convolution(const Node& node) {
  enum { X, Weight, Bias, Strides, Padding, Dilations, Transposed, OutputPadding, Groups };
  List sizes;
  for (const int64_t axis : axis_range(2, node.input(Weight).rank())) {
    sizes.push_back(node.fixed_extent(Weight, axis));
  }
  require(node.integer(Groups) > 0, "a positive number of groups");
  ir::Convolution op = {
      .window = make_window(sizes, node.list(Strides), node.list(Padding), node.list(Dilations)),
      .groups = checked_size(node.integer(Groups)),
      .transposed = node.flag(Transposed)};
  if (op.transposed) {
    for (const int64_t amount : per_axis(node.list(OutputPadding), sizes.size())) {
      op.output_padding.push_back(checked_size(amount));
    }
  }
  return emit(op, {node.input(X), node.input(Weight),
                   op.transposed ? node.optional_input(Bias) : layer_bias(node)});
}

// Without a batch axis, PyTorch pools a single image.
Values pool(ir::PoolKind kind, const ir::Window& window, Value x) {
  const List added = x.rank() == std::ssize(window.axes) + 1 ? List{0} : List{};
  Values results = x.builder->add_node(ir::Pool{kind, window}, {unsqueeze(x, added)});
  for (Value& result : results) {
    result = squeeze(result, added);
  }
  return results;
}

template <int64_t Axes>
Results map_max_pool(const Node& node) {
  enum { X, Sizes, Strides, Padding, Dilations, CeilMode };
  const Value x = node.input(X);
  ir::Window window = make_window(per_axis(node.list(Sizes), Axes), node.list(Strides),
                                  node.list(Padding), node.list(Dilations));
  window.ceil_mode = node.flag(CeilMode);
  if (!node.wants(1)) {
    return pool(ir::PoolKind::Maximum, window, x);
  }
  // PyTorch's indices count within a channel.
  const Values results = pool(ir::PoolKind::ArgMaximum, window, x);
  return Values{results[0], binary(BinaryKind::Modulus, results[1], product(extents(x, -Axes)))};
}

template <int64_t Axes>
Results map_average_pool(const Node& node) {
  enum { X, Sizes, Strides, Padding, CeilMode, CountsPadding, Divisor };
  refuse_if(node.has(Divisor), "a divisor of its own");
  ir::Window window =
      make_window(per_axis(node.list(Sizes), Axes), node.list(Strides), node.list(Padding), {1});
  window.ceil_mode = node.flag(CeilMode);
  return pool(node.flag(CountsPadding) ? ir::PoolKind::AverageWithPadding : ir::PoolKind::Average,
              window, node.input(X));
}

template <int64_t Axes>
Results map_adaptive_pool(const Node& node) {
  List sizes = per_axis(node.list(1), Axes);
  for (int64_t axis = 0; axis < Axes; ++axis) {
    const int64_t given = node.fixed_extent(0, axis - Axes);
    refuse_if(sizes[axis] <= 0 || given % sizes[axis] != 0, "windows that do not tile the image");
    sizes[axis] = given / sizes[axis];
  }
  return pool(ir::PoolKind::Average, make_window(sizes, {}, {0}, {1}), node.input(0));
}

Value resize(const Node& node, ir::Resize op, size_t factors_argument) {
  const Value x = node.input(0);
  op.axes = axis_range(2, x.rank());
  if (node.has(1)) {
    return emit(op, {x, {}, {}, node.builder().join(node.sizes(1))});
  }
  const std::vector<double> given = node.reals(factors_argument);
  const std::vector<float> factors(given.begin(), given.end());
  // Rounded to f32, another factor could give a size that is off by one.
  refuse_if(!node.result().shape.is_fixed() && !std::ranges::equal(given, factors),
            "a dynamic size and a factor that f32 cannot hold");
  return emit(op, {x, {}, node.builder().constant({DType::F32, {factors.size()}}, factors.data())});
}

Results map_nearest(const Node& node) {
  return resize(node,
                {ir::Interpolation::Nearest, ir::Coordinates::Asymmetric, ir::Rounding::Floor}, 2);
}

Results map_bilinear(const Node& node) {
  refuse_if(!is_float(node.result_dtype()), "an image of integers");
  using enum ir::Coordinates;
  return resize(node, {ir::Interpolation::Linear, node.flag(2) ? AlignCorners : HalfPixel}, 3);
}

Results map_grid_sample(const Node& node) {
  enum { X, Grid, Interpolation, Border, AlignsCorners };
  constexpr ir::Interpolation interpolations[] = {
      ir::Interpolation::Linear, ir::Interpolation::Nearest, ir::Interpolation::Cubic};
  constexpr ir::Border borders[] = {ir::Border::Zeros, ir::Border::Edge, ir::Border::Reflect};
  const auto mode = [&](size_t argument) {
    require(node.integer(argument) >= 0 && node.integer(argument) < 3, "modes from 0 to 2");
    return node.integer(argument);
  };
  return emit(ir::GridSample{interpolations[mode(Interpolation)], borders[mode(Border)],
                             node.flag(AlignsCorners)},
              {node.input(X), node.input(Grid)});
}

constexpr Mapping image_table[] = {
    {"._adaptive_avg_pool2d", map_adaptive_pool<2>},
    {"._adaptive_avg_pool3d", map_adaptive_pool<3>},
    {".avg_pool2d", map_average_pool<2>},
    {".avg_pool3d", map_average_pool<3>},
    {".convolution", map_convolution},
    {".grid_sampler_2d", map_grid_sample},
    {".max_pool2d .max_pool2d_with_indices", map_max_pool<2>},
    {".max_pool3d_with_indices", map_max_pool<3>},
    {".upsample_bilinear2d.vec", map_bilinear},
    {".upsample_nearest2d.vec", map_nearest},
};

}  // namespace

constinit const std::span<const Mapping> image_mappings = image_table;

}  // namespace idaten::frontends::aten
