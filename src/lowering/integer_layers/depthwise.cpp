// Integer convolutions in which each channel has a window of its own.
#include <algorithm>

#include "lowering/integer_layers/outputs.h"
#include "lowering/integer_layers/staging.h"

namespace idaten::lowering::integer_layers {
namespace {

// A smaller result is not worth a task for each worker.
constexpr size_t least_shared_bytes = size_t{16} << 10;

struct Weights {
  const kernels::IntegerDepthwiseKernels& kernels;
  size_t channels;
  size_t taps;
  size_t width;  // The channels of a vector.
  // With a stride of 1, this many pixels can pass for one whose channels fill its vectors.
  size_t fold;
  bool slides;  // If so, each row of the window has a fourth tap of zero.
  const Packed* packed = nullptr;

  size_t place_of(size_t tap) const { return slides ? tap + tap / 3 : tap; }
  size_t places() const { return place_of(taps); }
  size_t whole_taps() const { return round_up(places(), kernels.taps_per_step); }
  size_t vector_bytes() const {
    return width * (kernels::channel_header_bytes + whole_taps() * 4 / kernels.taps_per_step);
  }
};

size_t choose_fold(size_t channels, size_t width) {
  size_t fold = 1;
  while (8 * fold * channels < 7 * round_up(fold * channels, width)) {
    ++fold;
  }
  return fold;
}

Weights reserve(const Layer& layer, const ConstantWeights& source, Compilation& compilation) {
  const size_t channels = source.shape()[0];
  const size_t taps = source.shape().elements(2);
  const auto centred = [=](size_t channel, size_t tap) {
    return static_cast<int16_t>(source.codes.at(channel * taps + tap) - source.codes.zero(channel));
  };
  bool fits_bytes = true;
  for (size_t channel = 0; channel < channels; ++channel) {
    for (size_t tap = 0; tap < taps; ++tap) {
      fits_bytes &= centred(channel, tap) == static_cast<int8_t>(centred(channel, tap));
    }
  }
  const size_t width = 4 * layer.kernels.lanes;
  const auto& kernels = fits_bytes ? layer.kernels.depthwise : layer.kernels.wide_depthwise;
  const auto& axes = layer.convolution->window.axes;
  const auto is_plain_3 = [](const ir::WindowAxis& axis) {
    return axis.size == 3 && axis.stride <= 2 && axis.dilation == 1;
  };
  Weights weights = {
      kernels,
      channels,
      taps,
      width,
      axes.back().stride == 1 ? choose_fold(channels, width) : 1,
      kernels.slide != nullptr && axes.size() == 2 && std::ranges::all_of(axes, is_plain_3)};
  const size_t vectors = divide_up(weights.fold * channels, width);
  const auto fill = [=](size_t /*task*/, std::byte* packed, std::byte* scratch) {
    auto* const gathered = reinterpret_cast<int16_t*>(scratch);
    std::fill_n(gathered, weights.places() * width, 0);
    for (size_t vector = 0; vector < vectors; ++vector) {
      for (size_t lane = 0; lane < width; ++lane) {
        const size_t channel = (vector * width + lane) % channels;
        for (size_t tap = 0; tap < taps; ++tap) {
          gathered[weights.place_of(tap) * width + lane] = centred(channel, tap);
        }
      }
      weights.kernels.pack(gathered, weights.places(), packed + vector * weights.vector_bytes());
    }
  };
  compilation.taken_inputs.insert({Role::Weight, Role::WeightZero});
  weights.packed = &compilation.constants.reserve(
      layer.input(Role::Weight),
      formatted("integer depthwise {}x{}x{}/{} {}", vectors, width, weights.places(),
                weights.kernels.taps_per_step, source.form),
      {checked_multiply(vectors, weights.vector_bytes()), 1,
       weights.places() * width * sizeof(int16_t), fill});
  return weights;
}

Tiling choose_tiling(const Geometry& geometry, size_t channels, size_t workers) {
  constexpr size_t block_bytes = size_t{24} << 10;

  const size_t pixels = geometry.output_pixels();
  const size_t width = geometry.columns.output;
  const size_t reads = channels * geometry.rows.stride * geometry.columns.stride;
  // Neighbouring bands both copy the rows between them.
  const size_t band = geometry.rows.output > 1 ? 4 * width : 16;
  const size_t wanted = divide_up(pixels, std::max(block_bytes / reads, band));
  const size_t blocks = pixels * channels < least_shared_bytes ? wanted : round_up(wanted, workers);
  return {{geometry.images, geometry.rows.output, width, 1}, divide_up(pixels, blocks), 1, false};
}

struct DepthwiseStep {
  Weights weights;
  Geometry geometry;
  Image x;
  Outputs outputs;
  Tiling tiling;
  Staging staging;
  std::vector<ptrdiff_t> tap_offsets;

  void operator()(size_t task, std::byte* scratch) const {
    const Block block = tiling.block(task);
    staging.copy(x, static_cast<ptrdiff_t>(block.image) * x.image_step, block.rows, block.columns,
                 outputs.x_zero(block.image), scratch);
    const size_t fold =
        outputs.is_dense() && staging.columns().output_step() == 1 ? weights.fold : 1;
    const size_t count = block.columns.size() / fold;
    run(block, scratch, 0, count, fold);
    run(block, scratch, count * fold, 1, block.columns.size() % fold);
  }

  // From a column of the block on, `count` times `fold` columns.
  void run(const Block& block, const std::byte* staged, size_t column, size_t count,
           size_t fold) const {
    if (count * fold == 0) {
      return;
    }
    const size_t width = geometry.columns.output;
    kernels::PixelGrid grid = {{block.rows.size(), 0, width}, {count, 0, fold}};
    staging.set_input_steps(grid);
    staged += static_cast<ptrdiff_t>(column) * grid.columns.input_step;
    grid.columns.input_step *= static_cast<ptrdiff_t>(fold);
    const size_t row = block.image * geometry.rows.output + block.rows.first;
    weights.kernels.run(
        {staged, tap_offsets.data(), weights.places(), weights.packed->data,
         fold * weights.channels,
         outputs.destination(row * width + block.columns.first + column, 0, block.image)},
        grid);
  }
};

// A band's first two rows only prepare its sums, and each of its rows is a stream in memory.
Tiling choose_bands(const Geometry& geometry, size_t channels, size_t workers) {
  constexpr size_t band_rows = 14;
  const size_t pixels = geometry.output_pixels();
  const size_t wanted = divide_up(geometry.images * geometry.rows.output, band_rows);
  const size_t bands = pixels * channels < least_shared_bytes ? wanted : round_up(wanted, workers);
  return {{geometry.images, geometry.rows.output, geometry.columns.output, 1},
          std::max(divide_up(pixels, bands), geometry.columns.output),
          1,
          false};
}

struct SlidingStep {
  Weights weights;
  Geometry geometry;
  Image x;
  Outputs outputs;
  uint8_t flip;
  Tiling tiling;

  // Only columns whose windows lie within the image can be folded.
  void operator()(size_t task, std::byte* /*scratch*/) const {
    const Block block = tiling.block(task);
    const ir::PlacedAxis& across = geometry.columns;
    const size_t fold = weights.fold;
    const size_t first = round_up(std::max<int64_t>(across.pad_before, 0), fold);
    const size_t end =
        std::clamp<int64_t>(static_cast<int64_t>(across.input) + across.pad_before - 2, 0,
                            static_cast<int64_t>(across.output));
    if (fold == 1 || first + fold > end || !outputs.is_dense() ||
        x.column_step != static_cast<ptrdiff_t>(weights.channels)) {
      run(block, {0, across.output}, 1);
      return;
    }
    const size_t rest = end - (end - first) % fold;
    run(block, {first, rest}, fold);
    run(block, {0, first}, 1);
    run(block, {rest, across.output}, 1);
  }

  void run(const Block& block, Range columns, size_t fold) const {
    const auto axis = [](const ir::PlacedAxis& placed, Range range, size_t together,
                         ptrdiff_t input_step, size_t output_step) {
      return kernels::IntegerSlide::Axis{
          range.size() / together,
          static_cast<ptrdiff_t>(static_cast<int64_t>(range.first * placed.stride) -
                                 placed.pad_before),
          placed.stride * together,
          placed.input,
          input_step,
          output_step * together};
    };
    const size_t width = geometry.columns.output;
    const size_t row = block.image * geometry.rows.output + block.rows.first;
    weights.kernels.slide(
        {x.tensor.data<std::byte>() + static_cast<ptrdiff_t>(block.image) * x.image_step, flip,
         axis(geometry.rows, block.rows, 1, x.row_step, width),
         axis(geometry.columns, columns, fold, x.column_step, 1), weights.packed->data,
         fold * weights.channels,
         outputs.destination(row * width + columns.first, 0, block.image)});
  }
};

void emit(const Layer& layer, const Weights& weights, Emission& steps) {
  const Geometry geometry = Geometry::of(layer, steps);
  const Image x = Image::of(layer, steps);
  const Outputs outputs(layer, steps, weights.kernels.is_signed, weights.fold);
  const double operations = 2 * static_cast<double>(geometry.output_pixels()) *
                            static_cast<double>(weights.channels * weights.taps);
  if (weights.slides && outputs.only_rounds() && x.channel_step == 1 && geometry.rows.output > 1) {
    const SlidingStep step = {
        weights,
        geometry,
        x,
        outputs,
        flip_of(steps.type(layer.input(Role::X)).dtype, weights.kernels.is_signed),
        choose_bands(geometry, weights.channels, steps.workers())};
    steps.add({"sliding integer depthwise", operations}, outputs.used_with({x.tensor}),
              step.tiling.tasks(), 0, step);
    return;
  }
  const Tiling tiling = choose_tiling(geometry, weights.channels, steps.workers());
  const Staging staging(layer, steps, {weights.channels, 1, weights.kernels.is_signed, false},
                        Reach::of(geometry.rows), Reach::of(geometry.columns), tiling);
  // The taps that complete the last step have weights of zero.
  std::vector<ptrdiff_t> offsets(weights.whole_taps());
  for (size_t tap = 0; tap < weights.taps; ++tap) {
    const size_t row = tap / geometry.columns.size * staging.rows().tap_step();
    const size_t column = tap % geometry.columns.size * staging.columns().tap_step();
    offsets[weights.place_of(tap)] = static_cast<ptrdiff_t>(row) * staging.row_pitch() +
                                     static_cast<ptrdiff_t>(column) * staging.pixel_pitch();
  }
  steps.add({"integer depthwise", operations}, outputs.used_with({x.tensor}), tiling.tasks(),
            staging.bytes(),
            DepthwiseStep{weights, geometry, x, outputs, tiling, staging, std::move(offsets)});
}

}  // namespace

Emitter lower_depthwise(const Layer& layer, const ConstantWeights& weights,
                        Compilation& compilation) {
  return [layer, packed = reserve(layer, weights, compilation)](Emission& steps) {
    emit(layer, packed, steps);
  };
}

}  // namespace idaten::lowering::integer_layers
