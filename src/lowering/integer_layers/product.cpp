// Dense integer layers, as matrix products that read each window where it lies.
#include <algorithm>
#include <numeric>

#include "lowering/integer_layers/filters.h"
#include "lowering/integer_layers/operand.h"
#include "lowering/integer_layers/outputs.h"

namespace idaten::lowering::integer_layers {
namespace {

// A phase's outputs along one axis, which lie `period` apart.
struct PlacedPhase {
  Reach reach;
  size_t first_output;
  size_t outputs;
  size_t period;
};

PlacedPhase place_phase(const ir::PlacedAxis& axis, bool transposed, size_t index,
                        const Phase& phase) {
  if (!transposed) {
    return {Reach::of(axis), 0, axis.output, 1};
  }
  const auto stride = static_cast<int64_t>(axis.stride);
  const int64_t first =
      ((static_cast<int64_t>(index) - axis.pad_before) % stride + stride) % stride;
  const size_t tap = phase.taps[0] == Phase::no_tap ? 0 : phase.taps[0];
  const auto origin = static_cast<ptrdiff_t>(
      (first + axis.pad_before - static_cast<int64_t>(tap * axis.dilation)) / stride);
  const auto first_output = static_cast<size_t>(first);
  return {{origin, 1, axis.dilation / std::gcd(axis.stride, axis.dilation), phase.taps.size(),
           axis.input},
          first_output,
          divide_up(axis.output - std::min(first_output, axis.output), axis.stride),
          axis.stride};
}

Tiling::Extents extents_of(const Layer& layer, const Geometry& geometry, size_t panels) {
  const bool transposed = layer.is_transposed();
  const auto outputs = [&](const ir::PlacedAxis& axis) {
    return divide_up(axis.output, transposed ? axis.stride : 1);
  };
  return {geometry.images, outputs(geometry.rows), outputs(geometry.columns), panels};
}

Tiling choose_tiling(const Tiling::Extents& extents, double operations, size_t weight_bytes,
                     size_t workers) {
  constexpr double least_operations = 1e6;
  // Enough to hide the reading of a panel, and few enough that their inputs stay in the cache.
  constexpr size_t block_pixels = 400;
  // Weights beyond this size probably come from memory, so a worker needs more pixels for them.
  constexpr size_t cached_bytes = size_t{3} << 18;

  const size_t pixels = extents.images * extents.rows * extents.columns;
  const size_t most_tasks = static_cast<size_t>(std::min(operations / least_operations, 1e5)) + 1;
  if (extents.channels > 1 &&
      convolution::too_small_to_share(pixels / (weight_bytes > cached_bytes ? 6 : 1), workers)) {
    // Equal shares also keep each panel in the cache of one worker, from run to run.
    return {extents, block_pixels, round_up(most_tasks, std::min(most_tasks, workers)), true};
  }
  // Neighbouring bands both copy the rows between them.
  const size_t band = extents.rows > 1 ? std::min(4 * extents.columns, 3 * block_pixels) : 0;
  return convolution::tile_by_pixels(extents, std::max(block_pixels, band), most_tasks, workers);
}

class ProductStep {
 public:
  ProductStep(const Layer& layer, std::shared_ptr<const Filters> filters, Operand operand,
              const Tensor& weights, const Tiling& tiling, Emission& steps);

  std::vector<Tensor> used() const { return outputs_.used_with({operand_.x.tensor, weights_}); }

  size_t scratch_bytes() const { return cache_line + sums_bytes_ + staged_bytes_; }

  void operator()(size_t task, std::byte* scratch) const { run(tiling_.block(task), scratch); }

  void run(const Block& block, std::byte* scratch) const {
    for (size_t index = block.channels.first; index < block.channels.end; ++index) {
      multiply(block, filters_->panels()[index], scratch);
    }
  }

 private:
  // A filter for these shapes.
  struct Window {
    PlacedPhase rows;
    PlacedPhase columns;
    Staging staging;
    bool is_in_place;
    std::vector<ptrdiff_t> run_offsets;
    size_t run_steps;
  };

  void multiply(const Block& block, const Panel& panel, std::byte* scratch) const;
  void sum_windows(kernels::IntegerProduct product, kernels::PixelGrid grid, int32_t* to) const;

  const kernels::IntegerLayerKernels& kernels_;
  bool rows_are_pixels_;
  std::shared_ptr<const Filters> filters_;
  Operand operand_;
  Tensor weights_;
  Outputs outputs_;
  Tiling tiling_;
  std::vector<Window> windows_;
  size_t sums_bytes_ = 0;
  size_t staged_bytes_ = 0;
};

ProductStep::ProductStep(const Layer& layer, std::shared_ptr<const Filters> filters,
                         Operand operand, const Tensor& weights, const Tiling& tiling,
                         Emission& steps)
    : kernels_(layer.kernels),
      rows_are_pixels_(layer.convolution == nullptr),
      filters_(std::move(filters)),
      operand_(std::move(operand)),
      weights_(weights),
      outputs_(layer, steps, kernels_.is_signed),
      tiling_(tiling) {
  const bool transposed = layer.is_transposed();
  // A dilated tap of enough whole steps is a run by itself.
  const size_t depth = filters_->depth();
  const bool joins_taps = depth % kernels_.step_depth != 0 || depth < 4 * kernels_.step_depth;
  const Staging::Form form = {depth, 4 / kernels_.step_depth, kernels_.is_signed, joins_taps};
  const auto is_plain = [](const PlacedPhase& phase) {
    const Reach& reach = phase.reach;
    return reach.taps == 1 && reach.origin == 0 &&
           (phase.outputs - 1) * reach.stride < reach.inputs;
  };
  for (const Filter& filter : filters_->filters()) {
    const PlacedPhase rows = place_phase(operand_.geometry.rows, transposed, filter.row_phase,
                                         filters_->phase(0, filter.row_phase));
    const PlacedPhase columns =
        place_phase(operand_.geometry.columns, transposed, filter.column_phase,
                    filters_->phase(1, filter.column_phase));
    const Staging staging(layer, steps, form, rows.reach, columns.reach, tiling_);
    const bool is_in_place = is_plain(rows) && is_plain(columns) && !staging.changes_codes() &&
                             operand_.x.channel_step == 1 && form.channels % 4 == 0;
    const size_t across = staging.columns().tap_step() == 1 ? 1 : columns.reach.taps;
    windows_.push_back(
        {rows, columns, staging, is_in_place, staging.tap_offsets(across), filter.steps / across});
    staged_bytes_ = std::max(staged_bytes_, is_in_place ? 0 : staging.bytes());
  }
  if (filters_->has_zeros()) {
    sums_bytes_ =
        round_up(most_rows(tiling_) * most_columns(tiling_) * sizeof(int32_t), cache_line);
  }
}

void ProductStep::sum_windows(kernels::IntegerProduct product, kernels::PixelGrid grid,
                              int32_t* to) const {
  static constexpr kernels::Requantisation bare = {.result = DType::I32};
  static constexpr std::array<int32_t, cache_line> no_offsets{};
  static constexpr std::array<float, cache_line> no_scales{};
  product.channels = 1;
  product.destination = {.rule = &bare,
                         .out = reinterpret_cast<std::byte*>(to),
                         .out_stride = sizeof(int32_t),
                         .offsets = no_offsets.data(),
                         .scales = no_scales.data()};
  grid.rows.output_step = grid.columns.count;
  grid.columns.output_step = 1;
  kernels_.multiply(product, grid);
}

void ProductStep::multiply(const Block& block, const Panel& panel, std::byte* scratch) const {
  const Filter& filter = filters_->filters()[panel.filter];
  const auto& [down, across, staging, is_in_place, run_offsets, run_steps] = windows_[panel.filter];
  const Range rows = {block.rows.first, std::min(block.rows.end, down.outputs)};
  const Range columns = {block.columns.first, std::min(block.columns.end, across.outputs)};
  if (rows.first >= rows.end || columns.first >= columns.end) {
    return;
  }
  const Geometry& geometry = operand_.geometry;
  const Image& x = operand_.x;
  const Item& item = operand_.items[block.image];
  const size_t row = item.row + (rows_are_pixels_ ? columns.first : 0);
  const ptrdiff_t first = item.input + static_cast<ptrdiff_t>(filter.first_input) * x.channel_step;
  const std::byte* const matrix = weights_.data<std::byte>() + item.matrix * filters_->bytes();
  auto* const sums = reinterpret_cast<int32_t*>(scratch + cache_line);
  std::byte* const staged = scratch + cache_line + sums_bytes_;

  kernels::PixelGrid grid = {{rows.size(), 0, down.period * geometry.columns.output},
                             {columns.size(), 0, across.period}};
  kernels::IntegerProduct product = {.input = staged,
                                     .runs = run_offsets.size(),
                                     .run_offsets = run_offsets.data(),
                                     .steps = run_steps};
  if (is_in_place) {
    grid.rows.input_step = static_cast<ptrdiff_t>(down.reach.stride) * x.row_step;
    grid.columns.input_step = static_cast<ptrdiff_t>(across.reach.stride) * x.column_step;
    product.input = x.tensor.data<std::byte>() + first +
                    static_cast<ptrdiff_t>(rows.first) * grid.rows.input_step +
                    static_cast<ptrdiff_t>(columns.first) * grid.columns.input_step;
  } else {
    staging.set_input_steps(grid);
  }

  if (takes_new(scratch, {panel.filter, block.image, rows.first, columns.first})) {
    if (!is_in_place) {
      staging.copy(x, first, rows, columns, outputs_.x_zero(row), staged);
    }
    if (filters_->has_zeros()) {
      product.panel = matrix + filter.ones;
      sum_windows(product, grid, sums);
    }
  }

  const size_t first_row =
      block.image * geometry.rows.output + down.first_output + rows.first * down.period;
  product.panel = matrix + panel.offset;
  product.channels = panel.channels;
  product.window_sums = filters_->has_zeros() ? sums : nullptr;
  product.destination = outputs_.destination(
      first_row * geometry.columns.output + across.first_output + columns.first * across.period,
      panel.first_channel, row);
  kernels_.multiply(product, grid);
}

void emit(const Layer& layer, std::shared_ptr<const Filters> filters, const Tensor& weights,
          Emission& steps) {
  Operand operand = Operand::of(layer, steps);
  const Geometry& geometry = operand.geometry;
  const bool transposed = layer.is_transposed();
  const size_t pixels = transposed ? geometry.images * geometry.rows.input * geometry.columns.input
                                   : geometry.output_pixels();
  const bool pointwise = convolution::keeps_pixels(geometry.rows, geometry.columns);
  const StepLabel label = {
      pointwise    ? "integer gemm"
      : transposed ? "transposed integer gemm"
                   : "windowed integer gemm",
      2 * static_cast<double>(pixels) * static_cast<double>(filters->weights())};
  // The padding of narrow or merged groups takes as long as their weights do.
  const double operations = 2 * static_cast<double>(pixels) * static_cast<double>(filters->bytes());
  const Tiling tiling = choose_tiling(extents_of(layer, geometry, filters->panels().size()),
                                      operations, filters->bytes(), steps.workers());
  ProductStep step(layer, std::move(filters), std::move(operand), weights, tiling, steps);
  const std::vector<Tensor> used = step.used();

  const size_t scratch_bytes = step.scratch_bytes();
  steps.add(label, used, tiling.tasks(), scratch_bytes, std::move(step));
}

// Packs the weights in a step of its own.
void emit_with_computed_weights(const Layer& layer, Emission& steps) {
  const ir::ValueId id = layer.input(Role::Weight);
  const ir::ValueId zero_id = layer.input(Role::WeightZero);
  const Shape shape = steps.shape(id);
  if (shape.elements() == 0) {
    emit_reference(layer.node, steps);
    return;
  }
  const bool is_matrix = layer.convolution == nullptr;
  const Tensor source = is_matrix ? steps.input(id) : steps.dense_input(id);
  const Tensor zeros = steps.dense_input(zero_id);
  const uint8_t flip = flip_of(steps.type(id).dtype, true);
  const size_t zero_step = zero_id != ir::absent && steps.shape(zero_id).elements() != 1 ? 1 : 0;
  const ir::Literal* known = steps.known(zero_id);
  const auto is_middle = [&](std::byte zero) { return zero == std::byte{flip}; };
  const auto filters = std::make_shared<const Filters>(
      layer, shape,
      zero_id == ir::absent ? flip != 0
                            : known == nullptr || !std::ranges::all_of(known->bytes, is_middle));
  const size_t matrices = matrices_in(layer, shape);
  const Tensor packed = steps.temporary(checked_multiply(matrices, filters->bytes()));
  const size_t channel_axis = is_matrix ? shape.rank() - 2 : 0;
  const auto pack = [=](size_t first, size_t count, std::byte* scratch) {
    for (size_t piece = first; piece < first + count; ++piece) {
      const size_t matrix = piece / filters->pieces();
      filters->pack(piece % filters->pieces(),
                    {source.data<uint8_t>() + offset_of(matrix, shape, source.strides),
                     zeros.data<uint8_t>(), zero_step, flip},
                    source.strides[channel_axis], source.strides[channel_axis + 1],
                    packed.data<std::byte>() + matrix * filters->bytes(), scratch);
    }
  };
  steps.add_by_rows({"pack"}, std::array{source, zeros, packed}, matrices * filters->pieces(),
                    filters->bytes() / filters->pieces(), pack, 1, filters->scratch_bytes());
  emit(layer, filters, packed, steps);
}

struct PackedFilters {
  std::shared_ptr<const Filters> filters;
  const Packed& packed;
};

PackedFilters reserve_filters(const Layer& layer, const ConstantWeights& weights,
                              Compilation& compilation) {
  constexpr size_t task_bytes = size_t{256} << 10;
  bool has_zeros = false;
  for (size_t index = 0; index < (weights.zeros ? weights.zeros->bytes.size() : 1); ++index) {
    has_zeros |= weights.codes.zero(index) != 0;
  }
  const Shape shape = weights.shape();
  const auto filters = std::make_shared<const Filters>(layer, shape, has_zeros);
  const size_t matrices = matrices_in(layer, shape);
  const size_t bytes = checked_multiply(matrices, filters->bytes());
  const size_t pieces = matrices * filters->pieces();
  const size_t tasks = std::min(pieces, divide_up(bytes, task_bytes));
  const auto depth = static_cast<ptrdiff_t>(layer.convolution == nullptr ? shape.back() : shape[1]);
  const auto fill = [=](size_t task, std::byte* packed, std::byte* scratch) {
    const Range range = convolution::share(pieces, task, tasks);
    for (size_t piece = range.first; piece < range.end; ++piece) {
      const size_t matrix = piece / filters->pieces();
      WeightCodes codes = weights.codes;
      codes.codes += matrix * filters->weights();
      filters->pack(piece % filters->pieces(), codes, depth, 1, packed + matrix * filters->bytes(),
                    scratch);
    }
  };
  compilation.taken_inputs.insert({Role::Weight, Role::WeightZero});
  const Packed& packed =
      compilation.constants.reserve(layer.input(Role::Weight), filters->form() + weights.form,
                                    {bytes, tasks, filters->scratch_bytes(), fill});
  return {filters, packed};
}

}  // namespace

Emitter lower_product(const Layer& layer, Compilation& compilation) {
  const std::optional<ConstantWeights> weights = ConstantWeights::of(layer, compilation.graph);
  if (!weights) {
    return [layer](Emission& steps) { emit_with_computed_weights(layer, steps); };
  }
  return [layer, reserved = reserve_filters(layer, *weights, compilation)](Emission& steps) {
    // It may have followed another layer.
    if (!steps.is_placed(layer.node.output())) {
      emit(layer, reserved.filters, {&steps.outside(reserved.packed.data)}, steps);
    }
  };
}

FollowerEmitter lower_follower(const Layer& layer, const ConstantWeights& weights,
                               Compilation& compilation) {
  return [layer, reserved = reserve_filters(layer, weights, compilation)](Emission& steps,
                                                                          size_t most_pixels) {
    Operand operand = Operand::of(layer, steps);
    const size_t pixels = operand.geometry.output_pixels();
    const size_t panels = reserved.filters->panels().size();
    const auto step = std::make_shared<const ProductStep>(
        layer, reserved.filters, std::move(operand), Tensor{&steps.outside(reserved.packed.data)},
        Tiling({1, 1, most_pixels, panels}, most_pixels, 1, false), steps);
    const auto run = [step, panels](Range taken, std::byte* scratch) {
      scratch[0] = std::byte{0};  // What it holds is another layer's.
      step->run({0, {0, 1}, taken, {0, panels}}, scratch);
    };
    return Follower{
        run, step->used(), step->scratch_bytes(),
        2 * static_cast<double>(pixels) * static_cast<double>(reserved.filters->weights())};
  };
}

}  // namespace idaten::lowering::integer_layers
