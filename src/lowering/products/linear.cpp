// The operators that read packed weights.
#include <algorithm>

#include "base/arithmetic.h"
#include "lowering/lowering.h"

namespace idaten::lowering {
namespace {

using ir::Embedding;
using ir::Linear;

kernels::Activation kernel_activation(std::optional<ir::UnaryFunction> function) {
  if (!function) {
    return kernels::Activation::None;
  }
  switch (*function) {
    case ir::UnaryFunction::Silu:
      return kernels::Activation::Silu;
    case ir::UnaryFunction::GeluTanh:
      return kernels::Activation::GeluTanh;
  }
  fail(ErrorCode::InvalidArgument, "unknown activation");
}

// Segments depend on the model alone: as equal as whole blocks allow.
std::vector<uint32_t> segment_ends(size_t blocks, size_t wanted) {
  std::vector<uint32_t> ends(std::min(blocks, wanted));
  for (size_t segment = 0; segment < ends.size(); ++segment) {
    ends[segment] = static_cast<uint32_t>((segment + 1) * blocks / ends.size());
  }
  return ends;
}

// How a matmul is cut into tasks. Tasks of one block of rows are consecutive, so a worker's home
// range keeps those rows in its cache while the weights stream past.
struct Tiling {
  size_t rows;
  size_t bundles;
  size_t task_rows;
  size_t task_bundles;

  size_t tasks_across() const { return divide_up(bundles, task_bundles); }
  size_t tasks() const { return divide_up(rows, task_rows) * tasks_across(); }

  kernels::MatmulTask task(size_t index) const {
    const size_t row = index / tasks_across() * task_rows;
    const size_t bundle = index % tasks_across() * task_bundles;
    return {row, std::min(task_rows, rows - row), bundle, std::min(task_bundles, bundles - bundle)};
  }
};

Tiling choose_tiling(const PackedMatrix& weights, size_t rows, size_t row_bytes, size_t workers) {
  // A block of rows should fit the L2 cache, but must be tall enough to repay decoding the weights.
  constexpr size_t block_bytes = size_t{512} << 10;
  constexpr size_t tall_block = 128;
  // A task should outlast the claiming of it: this many weight bytes, times rows.
  constexpr size_t least_work = size_t{32} << 10;

  const size_t tile_rows = weights.kernel->tile_rows;
  const size_t for_cache = std::min(divide_up(rows * row_bytes, block_bytes), rows / tall_block);
  const size_t for_workers = std::min(divide_up(4 * workers, weights.bundles), rows / tile_rows);
  const size_t blocks = std::max({for_cache, for_workers, size_t{1}});
  const size_t task_rows = round_up(divide_up(rows, blocks), tile_rows);
  return {rows, weights.bundles, task_rows,
          divide_up(least_work, 4 * weights.panel_bytes * std::min(rows, task_rows))};
}

class LoweredLinear {
 public:
  LoweredLinear(const Linear& op, const ir::Node& node, Compilation& compilation)
      : op_(op),
        node_(node),
        weights_(
            compilation.constants.matrix(compilation.graph, node.inputs[Linear::Weight], op.gated)),
        segment_ends_(segment_ends(divide_up(weights_.depth, kernels::block_depth), op.segments)) {
    if (const float* bias =
            compilation.constants.floats(compilation.graph, node.inputs[Linear::Bias])) {
      bias_.resize(weights_.lanes());
      for (size_t column = 0; column < weights_.columns; ++column) {
        bias_[weights_.lane_of(column)] = bias[column];
      }
    }
  }

  void operator()(StepList& steps) const {
    if (steps.shape(node_.output)[0] != 0) {
      emit_product(steps, emit_packing(steps));
    }
  }

 private:
  size_t packed_row_bytes() const {
    return segment_ends_.back() * weights_.kernel->activation_block_bytes;
  }

  Tensor emit_packing(StepList& steps) const {
    const kernels::MatmulKernel& kernel = *weights_.kernel;
    const Shape& shape = steps.shape(node_.inputs[Linear::X]);
    const Tensor x = steps[node_.inputs[Linear::X]];
    const Tensor packed = steps.temporary(checked_multiply(shape[0], packed_row_bytes()));
    const auto body = [&kernel, x, packed, depth = shape[1], row_bytes = packed_row_bytes()](
                          size_t first, size_t rows) {
      for (size_t row = first; row < first + rows; row += kernel.tile_rows) {
        kernel.pack_activations(x.row(row), x.row_stride,
                                std::min(kernel.tile_rows, first + rows - row), depth,
                                packed.row<std::byte>(0) + row * row_bytes);
      }
    };
    steps.add_by_rows(std::array{x, packed}, shape, body, kernel.tile_rows);
    return packed;
  }

  void emit_product(StepList& steps, const Tensor& packed) const {
    const Shape& shape = steps.shape(node_.output);
    const Tensor residual = steps[node_.inputs[Linear::Residual]];
    const Tensor out = steps[node_.output];
    const kernels::Matmul unbound = {.weights = weights_.data,
                                     .bundles = weights_.bundles,
                                     .depth = weights_.depth,
                                     .segment_ends = segment_ends_.data(),
                                     .segments = segment_ends_.size(),
                                     .bias = bias_.empty() ? nullptr : bias_.data(),
                                     .activation = kernel_activation(op_.activation),
                                     .gated = op_.gated,
                                     .residual_stride = residual.row_stride,
                                     .out_stride = out.row_stride,
                                     .columns = shape[1]};
    const Tiling tiling = choose_tiling(weights_, shape[0], packed_row_bytes(), steps.workers());
    const auto body = [=, multiply = weights_.kernel->multiply](size_t task, std::byte* scratch) {
      kernels::Matmul matmul = unbound;
      matmul.activations = packed.row<std::byte>(0);
      matmul.residual = residual.row(0);
      matmul.out = out.row(0);
      multiply(matmul, tiling.task(task), scratch);
    };
    steps.add(std::array{packed, residual, out}, tiling.tasks(),
              weights_.kernel->scratch_bytes(weights_.depth), body);
  }

  Linear op_;
  const ir::Node& node_;
  const PackedMatrix& weights_;
  std::vector<uint32_t> segment_ends_;
  std::vector<float> bias_;
};

}  // namespace

Emitter lower(const Linear& op, const ir::Node& node, Compilation& compilation) {
  return LoweredLinear(op, node, compilation);
}

Emitter lower(const Embedding& /*op*/, const ir::Node& node, Compilation& compilation) {
  const PackedMatrix& table =
      compilation.constants.matrix(compilation.graph, node.inputs[Embedding::Table], false);
  return [&node, &table](StepList& steps) {
    const Tensor indices = steps[node.inputs[Embedding::Indices]];
    const Tensor out = steps[node.output];
    const auto body = [=, &table, &state = steps.state()](size_t first, size_t rows) {
      for (size_t row = first; row < first + rows; ++row) {
        const auto index = static_cast<size_t>(*indices.row<int32_t>(row));
        if (index >= table.columns) {
          state.fail("an embedding index is out of range");
          return;
        }
        table.kernel->unpack_column(table.panel_at(index), table.depth,
                                    index % table.kernel->panel_width, out.row(row));
      }
    };
    steps.add_by_rows(std::array{indices, out}, steps.shape(node.output), body);
  };
}

}  // namespace idaten::lowering
