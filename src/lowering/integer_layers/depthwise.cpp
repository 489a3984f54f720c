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

Weights reserve_taps(const Layer& layer, const ConstantWeights& source, Compilation& compilation) {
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
  std::vector<Follower> followers;

  void operator()(size_t task, std::byte* scratch) const {
    const Block block = tiling.block(task);
    slide(block);
    const size_t top = block.image * geometry.rows.output;
    const size_t width = geometry.columns.output;
    for (const Follower& follower : followers) {
      follower.run({(top + block.rows.first) * width, (top + block.rows.end) * width}, scratch);
    }
  }

  // Only columns whose windows lie within the image can be folded.
  void slide(const Block& block) const {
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

struct Candidate {
  size_t node;
  ir::ValueId residual;
  FollowerEmitter emit;
};

// The pointwise layers just after this one, each on the result of the last: in a MobileNet, the
// rest of its block and the start of the next. No segment ends between such nodes.
std::vector<Candidate> find_followers(const Layer& layer, Compilation& compilation) {
  constexpr size_t most = 2;
  const ir::Graph& graph = compilation.graph;
  const auto is_point = [](const ir::WindowAxis& axis) {
    return axis.size == 1 && axis.stride == 1 && axis.pad_before == 0 && axis.pad_after == 0;
  };
  const auto is_single = [&](ir::ValueId id) {
    return id == ir::absent || graph.value(id).type.shape.elements() == 1;
  };
  const auto is_constant = [&](ir::ValueId id) {
    return id == ir::absent || graph.value(id).is_constant();
  };
  std::vector<Candidate> found;
  for (size_t index = &layer.node - graph.nodes().data() + 1;
       index < graph.nodes().size() && found.size() < most; ++index) {
    const std::optional<Layer> next = Layer::of(graph.nodes()[index], compilation);
    const ir::Convolution* op = next ? next->convolution : nullptr;
    if (op == nullptr || op->transposed || op->groups != 1 ||
        !std::ranges::all_of(op->window.axes, is_point) ||
        next->input(Role::X) != graph.nodes()[index - 1].output() ||
        !std::ranges::all_of(std::array{Role::Weight, Role::Bias, Role::XScale, Role::XZero,
                                        Role::WeightScale, Role::WeightZero},
                             is_constant, [&](Role role) { return next->input(role); }) ||
        !is_single(next->input(Role::XScale)) || !is_single(next->input(Role::XZero))) {
      break;
    }
    const ConstantWeights weights = *ConstantWeights::of(*next, graph);
    if (weights.shape().elements() == 1) {  // It counts as depthwise.
      break;
    }
    found.push_back(
        {index, next->input(Role::Residual), lower_follower(*next, weights, compilation)});
  }
  return found;
}

void emit_sliding(SlidingStep step, double operations, std::span<const Candidate> candidates,
                  Emission& steps) {
  const size_t tasks = step.tiling.tasks();
  const size_t band = most_rows(step.tiling) * step.geometry.columns.output;
  StepLabel label = {"sliding integer depthwise", operations};
  std::vector<Tensor> used = step.outputs.used_with({step.x.tensor});
  size_t scratch_bytes = 0;
  const bool bands_suit = tasks >= steps.workers() && !convolution::too_small_to_share(band, 1);
  for (const Candidate& candidate : candidates) {
    // A sum may overwrite its residual, whose rows other bands must not be reading.
    if (!bands_suit || (candidate.residual != ir::absent &&
                        (!steps.is_placed(candidate.residual) ||
                         steps.input(candidate.residual).slot == step.x.tensor.slot))) {
      break;
    }
    steps.start_node(candidate.node);
    const Follower& follower = step.followers.emplace_back(candidate.emit(steps, band));
    used.insert(used.end(), follower.used.begin(), follower.used.end());
    scratch_bytes = std::max(scratch_bytes, follower.scratch_bytes);
    label = {label.kernel + ", gemm", label.flops + follower.operations};
  }
  steps.add(std::move(label), used, tasks, scratch_bytes, std::move(step));
}

void emit(const Layer& layer, const Weights& weights, std::span<const Candidate> candidates,
          Emission& steps) {
  const Geometry geometry = Geometry::of(layer, steps);
  const Image x = Image::of(layer, steps);
  const Outputs outputs(layer, steps, weights.kernels.is_signed, weights.fold);
  const double operations = 2 * static_cast<double>(geometry.output_pixels()) *
                            static_cast<double>(weights.channels * weights.taps);
  if (weights.slides && outputs.only_rounds() && x.channel_step == 1 && geometry.rows.output > 1) {
    emit_sliding({weights, geometry, x, outputs, layer.x_flip(weights.kernels.is_signed, steps),
                  choose_bands(geometry, weights.channels, steps.workers())},
                 operations, candidates, steps);
    return;
  }
  const Tiling tiling = choose_tiling(geometry, weights.channels, steps.workers());
  const Staging staging(layer, steps, {weights.channels, 1, weights.kernels.is_signed, false},
                        Reach::of(geometry.rows), Reach::of(geometry.columns), tiling);
  // The taps that complete the last step have weights of zero.
  std::vector<ptrdiff_t> offsets(weights.whole_taps());
  const std::vector<ptrdiff_t> taps = staging.tap_offsets(geometry.columns.size);
  for (size_t tap = 0; tap < taps.size(); ++tap) {
    offsets[weights.place_of(tap)] = taps[tap];
  }
  steps.add({"integer depthwise", operations}, outputs.used_with({x.tensor}), tiling.tasks(),
            staging.bytes(),
            DepthwiseStep{weights, geometry, x, outputs, tiling, staging, std::move(offsets)});
}

}  // namespace

Emitter lower_depthwise(const Layer& layer, const ConstantWeights& weights,
                        Compilation& compilation) {
  const Weights packed = reserve_taps(layer, weights, compilation);
  return
      [layer, packed,
       candidates = packed.slides ? find_followers(layer, compilation) : std::vector<Candidate>()](
          Emission& steps) { emit(layer, packed, candidates, steps); };
}

}  // namespace idaten::lowering::integer_layers
