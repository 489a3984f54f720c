// Integer convolutions in which each channel has a window of its own.
#include <algorithm>

#include "lowering/integer_layers/outputs.h"
#include "lowering/integer_layers/staging.h"

namespace idaten::lowering::integer_layers {
namespace {

struct Weights {
  const kernels::IntegerDepthwiseKernels& kernels;
  size_t channels;
  size_t taps;
  size_t width;  // The channels of a vector.
  // With a stride of 1, this many pixels can pass for one whose channels fill its vectors.
  size_t fold;
  const Packed* packed = nullptr;

  size_t whole_taps() const { return round_up(taps, kernels.taps_per_step); }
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
  Weights weights = {
      fits_bytes ? layer.kernels.depthwise : layer.kernels.wide_depthwise, channels, taps, width,
      layer.convolution->window.axes.back().stride == 1 ? choose_fold(channels, width) : 1};
  const size_t vectors = divide_up(weights.fold * channels, width);
  const auto fill = [=](size_t /*task*/, std::byte* packed, std::byte* scratch) {
    auto* const gathered = reinterpret_cast<int16_t*>(scratch);
    for (size_t vector = 0; vector < vectors; ++vector) {
      for (size_t lane = 0; lane < width; ++lane) {
        const size_t channel = (vector * width + lane) % channels;
        for (size_t tap = 0; tap < taps; ++tap) {
          gathered[tap * width + lane] = centred(channel, tap);
        }
      }
      weights.kernels.pack(gathered, taps, packed + vector * weights.vector_bytes());
    }
  };
  compilation.taken_inputs.insert({Role::Weight, Role::WeightZero});
  weights.packed = &compilation.constants.reserve(
      layer.input(Role::Weight),
      formatted("integer depthwise {}x{}x{} {}", vectors, width, weights.kernels.taps_per_step,
                source.form),
      {checked_multiply(vectors, weights.vector_bytes()), 1, taps * width * sizeof(int16_t), fill});
  return weights;
}

Tiling choose_tiling(const Geometry& geometry, size_t channels, size_t workers) {
  constexpr size_t block_bytes = size_t{24} << 10;
  constexpr size_t least_bytes = size_t{8} << 10;
  const size_t pixels = geometry.output_pixels();
  const size_t width = geometry.columns.output;
  const size_t reads = channels * geometry.rows.stride * geometry.columns.stride;
  // Neighbouring bands both copy the rows between them.
  const size_t band = geometry.rows.output > 1 ? 4 * width : 16;
  const size_t wanted = divide_up(pixels, std::max(block_bytes / reads, band));
  const size_t blocks = pixels * channels < 2 * least_bytes ? wanted : round_up(wanted, workers);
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
        {staged, tap_offsets.data(), weights.taps, weights.packed->data, fold * weights.channels,
         outputs.destination(row * width + block.columns.first + column, 0, block.image)},
        grid);
  }
};

void emit(const Layer& layer, const Weights& weights, Emission& steps) {
  const Geometry geometry = Geometry::of(layer, steps);
  const Image x = Image::of(layer, steps);
  const Outputs outputs(layer, steps, weights.kernels.is_signed, weights.fold);
  const Tiling tiling = choose_tiling(geometry, weights.channels, steps.workers());
  const Staging staging(layer, steps, {weights.channels, 1, weights.kernels.is_signed, false},
                        Reach::of(geometry.rows), Reach::of(geometry.columns), tiling);
  // The taps that complete the last step have weights of zero.
  std::vector<ptrdiff_t> offsets(weights.whole_taps());
  for (size_t tap = 0; tap < weights.taps; ++tap) {
    const size_t row = tap / geometry.columns.size * staging.rows().tap_step();
    const size_t column = tap % geometry.columns.size * staging.columns().tap_step();
    offsets[tap] = static_cast<ptrdiff_t>(row) * staging.row_pitch() +
                   static_cast<ptrdiff_t>(column) * staging.pixel_pitch();
  }
  const double operations = 2 * static_cast<double>(geometry.output_pixels()) *
                            static_cast<double>(weights.channels * weights.taps);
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
