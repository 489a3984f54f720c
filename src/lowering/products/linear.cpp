#include "lowering/products/linear.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "lowering/products/family.h"

namespace idaten::lowering {
namespace {

using ir::Embedding;
using ir::Linear;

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

}  // namespace

PackedLinear::PackedLinear(const Linear& op, const PackedMatrix& weights,
                           const std::vector<float>& bias)
    : epilogue_(op.epilogue),
      weights_(weights),
      segment_ends_(segment_ends(weights.blocks(), op.segments)),
      bias_(bias.empty() ? bias : weights.by_lane(bias)) {}

kernels::Matmul PackedLinear::unbound() const {
  return {.weights = weights_.packed->data,
          .bundles = weights_.bundles,
          .depth = weights_.depth,
          .segment_ends = segment_ends_.data(),
          .segments = segment_ends_.size(),
          .bias = bias_.empty() ? nullptr : bias_.data(),
          .epilogue = epilogue_,
          .gated = weights_.gated,
          .columns = weights_.columns / (weights_.gated ? 2 : 1)};
}

Tensor PackedLinear::emit_packing(StepList& steps, size_t rows, const Runs& x) const {
  const kernels::MatmulKernel& kernel = *weights_.kernel;
  const size_t row_bytes = weights_.activation_row_bytes();
  const Tensor packed = steps.temporary(checked_multiply(rows, row_bytes));
  const auto body = [=, &kernel, depth = weights_.depth](size_t first, size_t count) {
    for (size_t row = first; row < first + count; row += kernel.tile_rows) {
      kernel.pack_activations(x.run(row), x.stride, std::min(kernel.tile_rows, first + count - row),
                              depth, packed.data<std::byte>() + row * row_bytes);
    }
  };
  steps.add_by_rows({"pack rows"}, std::array<Tensor, 2>{x, packed}, rows, weights_.depth, body,
                    kernel.tile_rows);
  return packed;
}

void PackedLinear::emit(StepList& steps, size_t rows, const Runs& x, const Runs& residual,
                        const Runs& out) const {
  const Tensor packed = emit_packing(steps, rows, x);
  kernels::Matmul shared = unbound();
  shared.residual_stride = residual.stride;
  shared.out_stride = out.stride;
  const Tiling tiling =
      choose_tiling(weights_, rows, weights_.activation_row_bytes(), steps.workers());
  const auto body = [=, multiply = weights_.kernel->multiply](size_t task, std::byte* scratch) {
    kernels::Matmul matmul = shared;
    matmul.activations = packed.data<std::byte>();
    matmul.residual = residual.data();
    matmul.out = out.data();
    multiply(matmul, tiling.task(task), scratch);
  };
  steps.add({"packed matmul", 2.0 * rows * weights_.columns * weights_.depth},
            std::array<Tensor, 3>{packed, residual, out}, tiling.tasks(),
            weights_.kernel->scratch_bytes(weights_.depth), body);
}

Emitter lower(const Linear& op, const ir::Node& node, Compilation& compilation) {
  compilation.taken_inputs = {Linear::Weight, Linear::Bias};
  const ir::ValueId weight = node.inputs[Linear::Weight];
  const ir::ValueId bias = node.inputs[Linear::Bias];
  const PackedLinear linear(op, reserve_matrix(compilation, weight, op.gated),
                            bias == ir::absent ? std::vector<float>()
                                               : compilation.graph.value(bias).stored->to_floats());
  return [&node, linear](Emission& steps) {
    const Shape& shape = steps.shape(node.output());
    const ir::AxisOrder order = ir::row_major_order(shape.rank());
    const Runs x = steps.input_runs(node.inputs[Linear::X], order);
    const Runs residual = steps.input_runs(node.inputs[Linear::Residual], order);
    const Runs out = steps.output_runs(node.output(), order, 1, {node.inputs[Linear::Residual]});
    linear.emit(steps, shape.elements() / shape.back(), x, residual, out);
  };
}

Emitter lower(const Embedding& /*op*/, const ir::Node& node, Compilation& compilation) {
  compilation.taken_inputs = {Embedding::Table};
  const ir::ValueId id = node.inputs[Embedding::Table];
  const PackedMatrix table = reserve_matrix(compilation, id);
  return [&node, table](Emission& steps) {
    const Tensor indices = steps.input(node.inputs[Embedding::Indices]);
    const Tensor out = steps.dense_output(node.output());
    const auto body = [=, &state = steps.state()](size_t first, size_t rows) {
      for (size_t row = first; row < first + rows; ++row) {
        const auto index = static_cast<size_t>(*indices.row<int32_t>(row));
        if (index >= table.columns) {
          state.fail("an embedding index is out of range");
          return;
        }
        table.kernel->unpack_column(table.packed->data + table.panel_offset(index), table.depth,
                                    index % table.kernel->panel_width, out.row(row));
      }
    };
    steps.add_by_rows({"unpack rows"}, std::array{indices, out}, steps.shape(node.output())[0],
                      table.depth, body);
  };
}

}  // namespace idaten::lowering
