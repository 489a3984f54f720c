// ONNX's operators that sample patches of an image, or put them back.
#include "frontends/onnx/operators/image.h"
#include "frontends/subgraph.h"

namespace idaten::frontends::onnx {
namespace {

using enum UnaryKind;

// Every sum of an element of each vector. Those of the second count faster.
Value all_sums(Value slow, Value fast) {
  return reshape(unsqueeze(slow, {1}) + fast, {-1});
}

// Adds each tap of each window to its place in the padded image.
Results map_col2im(const Node& node) {
  const Value x = node.input(0);
  const int64_t rank = node.input(1).fixed_extent(0);
  require(rank < int64_t{Shape::max_rank}, "an image of a possible rank");
  const ir::Window window = read_window(node, List(rank, 1));
  Value taps = node.builder.integers({0});
  Value starts = taps;
  std::vector<Integers> padded;
  List crops(2 * rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const ir::WindowAxis& along = window.axes[axis];
    const Value size = slice(node.input(1), 0, axis, axis + 1) + along.pad_before + along.pad_after;
    const Value block = slice(node.input(2), 0, axis, axis + 1);
    const Value count = (size - (block - 1) * along.dilation - 1) / along.stride + 1;
    taps = all_sums(taps * size, iota(block) * along.dilation);
    starts = all_sums(starts * size, iota(count) * along.stride);
    padded.emplace_back(size);
    crops[axis] = -along.pad_before;
    crops[rank + axis] = -along.pad_after;
  }
  const Value places = all_sums(taps, starts);
  const Value planes = node.builder.join({extent(x, 0), extent(x, 1) / extent(taps, 0)});
  const Value sizes = node.builder.join(padded);
  const Value terms = reshape(x, {planes, extent(places, 0)});
  const Value sums = emit(ir::ScatterElements{2, BinaryKind::Add},
                          {expand(scalar_like(x, 0), {planes, product(sizes)}),
                           expand(places, {extents(terms)}), terms});
  return emit(ir::Pad{}, {reshape(sums, {planes, sizes}),
                          node.builder.integers(crops),
                          {},
                          node.builder.integers(axis_range(2, 2 + rank))});
}

// Where the taps look, as GridSample's coordinates [images * offset groups, taps, outputs...,
// rank].
Value deformed_grid(const ir::Window& window, Value x, Value offsets) {
  const int64_t rank = std::ssize(window.axes);
  Value tap = iota(extent(offsets, 1));
  Values coordinates;
  for (int64_t axis = rank - 1; axis >= 0; --axis) {
    const ir::WindowAxis& along = window.axes[axis];
    const Value within = binary(BinaryKind::Modulus, tap, scalar_like(tap, along.size));
    tap = tap / along.size;
    const Value start = iota(extent(offsets, 3 + axis)) * along.stride - along.pad_before;
    const Value regular =
        along_axis(within * along.dilation, 0, rank + 1) + along_axis(start, axis, rank);
    const Value place =
        cast(regular, x.dtype()) + gather(offsets, x.builder->scalar(DType::I64, axis), 2);
    coordinates.push_back(
        unsqueeze((place * 2 + 1) / cast(extent(x, 2 + axis), x.dtype()) - 1, {-1}));
  }
  return concat(coordinates, -1);
}

Results map_deform_conv(const Node& node) {
  enum { X, Weight, Offsets, Bias, Modulation };
  const Value x = widen(node.input(X));
  const Value weight = widen(node.input(Weight));
  const ir::Convolution op = read_convolution(node, weight);
  const int64_t rank = std::ssize(op.window.axes);
  const auto groups = static_cast<int64_t>(op.groups);
  const int64_t offset_groups = node.count("offset_group", 1);
  const Value images = extent(x, 0) * offset_groups;
  const Value taps = product(extents(weight, 2));
  const Value outputs = extents(node.input(Offsets), 2);
  const Value grid = deformed_grid(
      op.window, x, reshape(widen(node.input(Offsets)), {images, taps, rank, outputs}));
  Value samples =
      emit(ir::GridSample{}, {reshape(x, {images, extent(x, 1) / offset_groups, extents(x, 2)}),
                              reshape(grid, {images, taps * extent(grid, 2), extents(grid, 3)})});
  if (const Value mask = widen(node.optional_input(Modulation))) {
    samples = samples * reshape(mask, {images, 1, extents(samples, 2)});
  }
  const Value depth = extent(weight, 1) * taps;
  Value y = matmul(reshape(weight, {groups, extent(weight, 0) / groups, depth}),
                   reshape(samples, {extent(x, 0), groups, depth, product(outputs)}));
  y = reshape(y, {extent(x, 0), extent(weight, 0), outputs});
  const Value bias = widen(node.optional_input(Bias));
  return cast(bias ? y + along_axis(bias, 1, rank + 2) : y, node.input(X).dtype());
}

struct RegionSampling {
  bool half_pixel;
  int64_t samples;  // In each bin along each axis, or 0 for about one for each pixel.
};

// Along one axis of a region: the two pixels beside each sample, as [bins, 2 * samples].
struct Neighbours {
  Value pixels;
  Value weights;
};

Neighbours sample_axis(const RegionSampling& how, Value begin, Value end, Value size,
                       int64_t bins) {
  const DType dtype = begin.dtype();
  const Value bin = (how.half_pixel ? end - begin : maximum(end - begin, 1)) / bins;
  const Value wanted = how.samples > 0 ? scalar_like(bin, how.samples) : unary(Ceil, bin);
  const Value count = how.samples > 0 ? size.builder->integers({how.samples})
                                      : maximum(cast(wanted, DType::I64), 1);
  const Value firsts = unsqueeze(cast(iota(scalar_like(size, bins)), dtype), {1}) * bin;
  const Value place = begin + firsts + (cast(iota(count), dtype) + 0.5) * bin / cast(count, dtype);
  const Value limit = cast(size, dtype);
  const Value counts =
      both(less(0, wanted), both(less_or_equal(-1, place), less_or_equal(place, limit)));
  const Value inside = select(counts, minimum(maximum(place, 0), limit - 1), scalar_like(place, 0));
  const Value low = unary(Floor, inside);
  return {cast(concat({low, minimum(low + 1, limit - 1)}, 1), DType::I64),
          concat({(1 - (inside - low)) * cast(counts, dtype), inside - low}, 1)};
}

// A trip of a loop for each region, since their counts of samples differ.
Results map_roi_align(const Node& node) {
  const Value x = widen(node.input(0));
  const bool half_pixel = node.choice<bool>(
      "coordinate_transformation_mode",
      {{"", node.opset >= 16}, {"half_pixel", true}, {"output_half_pixel", false}});
  const RegionSampling how = {
      half_pixel, node.integer("sampling_ratio", 0) > 0 ? node.count("sampling_ratio") : 0};
  const bool averages = node.choice<bool>("mode", {{"avg", true}, {"max", false}});
  const int64_t height = node.count("output_height", 1);
  const int64_t width = node.count("output_width", 1);
  const Value corners =
      widen(node.input(1)) * node.real("spatial_scale", 1) - (half_pixel ? 0.5 : 0);
  enum Captured { Pixels, Corners, Images, Sizes };
  const LoopInputs inputs = {
      .trip_count = reshape(extent(corners, 0), {}),
      .captured = {flatten(transpose(x, {0, 2, 3, 1}), 3), corners, node.input(2), extents(x, 2)}};
  const Values results = loop(node.builder, inputs, [&](const Trip& trip) {
    const Values& given = trip.captured;
    const auto at = [](Value list, int64_t index) { return slice(list, 0, index, index + 1); };
    const Value box = gather(given[Corners], trip.iteration);
    const Value rows = at(given[Sizes], 0);
    const Value columns = at(given[Sizes], 1);
    const Neighbours down = sample_axis(how, at(box, 1), at(box, 3), rows, height);
    const Neighbours across = sample_axis(how, at(box, 0), at(box, 2), columns, width);
    const Value lines = gather(given[Images], trip.iteration) * rows + down.pixels;
    const Value pixels = unsqueeze(lines * columns, {2, 3}) + across.pixels;
    const Value weights = unsqueeze(down.weights, {2, 3}) * across.weights;
    const Value terms = gather(given[Pixels], pixels) * unsqueeze(weights, {4});
    return Values{trip.condition, averages ? reduce(ReduceKind::Mean, terms, {1, 3}) * 4
                                           : reduce(ReduceKind::Maximum, terms, {1, 3})};
  });
  const Value y = reshape(results[0], {extent(corners, 0), height, width, extent(x, 1)});
  return cast(transpose(y, {0, 3, 1, 2}), node.input(0).dtype());
}

constexpr Mapping patch_table[] = {
    {"Col2Im", map_col2im},
    {"DeformConv", map_deform_conv},
    {"RoiAlign", map_roi_align},
};

}  // namespace

constinit const std::span<const Mapping> patch_mappings = patch_table;

}  // namespace idaten::frontends::onnx
