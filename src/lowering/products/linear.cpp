#include "lowering/products/linear.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"
#include "ir/segments.h"
#include "lowering/cache_line.h"
#include "lowering/convolution/family.h"
#include "lowering/products/family.h"
#include "lowering/sparse/family.h"

namespace idaten::lowering {
namespace {

using ir::Embedding;
using ir::Linear;
using ir::PartialLinear;

static_assert(ir::segment_granule == kernels::block_depth);

std::vector<uint32_t> in_blocks(const std::vector<size_t>& ends, size_t skipped = 0) {
  std::vector<uint32_t> blocks(ends.size());
  std::ranges::transform(ends, blocks.begin(), [&](size_t end) {
    return static_cast<uint32_t>(divide_up(skipped + end, kernels::block_depth));
  });
  return blocks;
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
  // Short blocks are slow, so there are only as many of those as give the workers equal shares.
  const size_t worthwhile =
      std::max(workers / std::gcd(workers, weights.bundles), 2 * rows / tall_block);
  const size_t for_workers =
      std::min({divide_up(4 * workers, weights.bundles), worthwhile, rows / tile_rows});
  const size_t blocks = std::max({for_cache, for_workers, size_t{1}});
  const size_t task_rows = round_up(divide_up(rows, blocks), tile_rows);
  return {rows, weights.bundles, task_rows,
          divide_up(least_work, 4 * weights.panel_bytes * std::min(rows, task_rows))};
}

// Finishes lines, and makes the kernel's tiles of them.
struct RowPacker {
  const kernels::MatmulKernel* kernel;
  Lines x;
  size_t depth;
  size_t row_bytes;
  size_t skipped_bytes;  // Of each packed row, before the blocks that it fills.

  bool in_place() const { return x.stages.empty() && x.lines_per_run == 1; }
  size_t scratch_bytes(size_t height) const {
    return in_place() ? 0 : height * depth * sizeof(float);
  }

  void pack(size_t first, size_t count, std::byte* packed, std::byte* scratch) const {
    auto* finished = reinterpret_cast<float*>(scratch);
    for (size_t row = first; row < first + count; row += kernel->tile_rows) {
      const size_t height = std::min(kernel->tile_rows, first + count - row);
      if (!in_place()) {
        x.compute(row, height, finished);
      }
      kernel->pack_activations(in_place() ? x.source.run(row) : finished,
                               in_place() ? x.source.stride : depth, height, depth,
                               packed + row * row_bytes + height * skipped_bytes);
    }
  }

  // As a step of its own.
  Tensor emit(StepList& steps, size_t rows) const {
    const Tensor packed = steps.temporary(checked_multiply(rows, row_bytes));
    const auto body = [packed, *this](size_t first, size_t count, std::byte* scratch) {
      pack(first, count, packed.data<std::byte>(), scratch);
    };
    steps.add_by_rows({"pack rows"}, x.used({&packed, 1}), rows, depth, body, kernel->tile_rows,
                      scratch_bytes(kernel->tile_rows));
    return packed;
  }
};

}  // namespace

bool overwrites(std::span<const Runs> results, const Lines& x) {
  return std::ranges::any_of(x.used({}), [&](const Tensor& read) {
    return read.slot != nullptr && std::ranges::any_of(results, [&](const Tensor& out) {
             return out.slot == read.slot ||
                    (out.slot->bound_bytes != 0 && read.slot->bound_bytes != 0);
           });
  });
}

PackedLinear::PackedLinear(const Linear& op, const PackedMatrix& weights, const Packed* bias)
    : epilogue_(op.epilogue),
      weights_(weights),
      bias_(bias),
      depth_(weights.depth),
      parts_({in_blocks(ir::segment_ends(weights.depth, op.segments))}) {}

PackedLinear::PackedLinear(const PartialLinear& op, const PackedMatrix& weights)
    : weights_(weights),
      depth_(op.parts.back().back()),
      first_block_(op.skipped / kernels::block_depth) {
  for (const std::vector<size_t>& ends : op.parts) {
    parts_.push_back(in_blocks(ends, op.skipped));
  }
}

kernels::Matmul PackedLinear::unbound(size_t part) const {
  return {.weights = weights_.packed->data,
          .bundles = weights_.bundles,
          .depth = weights_.depth,
          .first_block = part == 0 ? first_block_ : parts_[part - 1].back(),
          .segment_ends = parts_[part].data(),
          .segments = parts_[part].size(),
          .bias = bias_ == nullptr ? nullptr : reinterpret_cast<const float*>(bias_->data),
          .epilogue = epilogue_,
          .gated = weights_.gated,
          .columns = weights_.columns / (weights_.gated ? 2 : 1)};
}

void PackedLinear::emit(StepList& steps, size_t rows, const Lines& x, const Runs& residual,
                        std::vector<Runs> results) const {
  const kernels::MatmulKernel& kernel = *weights_.kernel;
  const RowPacker packer = {&kernel, x, depth_, weights_.activation_row_bytes(),
                            first_block_ * kernel.activation_block_bytes};
  std::vector<Tensor> used = {residual};
  used.insert(used.end(), results.begin(), results.end());
  std::vector<kernels::Matmul> parts;
  for (const Runs& out : results) {
    kernels::Matmul& matmul = parts.emplace_back(unbound(parts.size()));
    matmul.residual_stride = residual.stride;
    matmul.out_stride = out.stride;
  }
  const bool packs_alone = rows == 1 && !overwrites(results, x);
  const Tiling tiling = choose_tiling(weights_, rows, packer.row_bytes, steps.workers());
  const auto multiply = [=, outs = std::move(results), multiply_piece = weights_.multiply](
                            size_t task, const std::byte* activations, std::byte* scratch) {
    // A bundle's parts follow each other in memory, so taking them in turn keeps the streams whole.
    kernels::MatmulTask piece = tiling.task(task);
    const size_t end = piece.first_bundle + piece.bundles;
    for (piece.bundles = parts.size() == 1 ? piece.bundles : 1; piece.first_bundle < end;
         piece.first_bundle += piece.bundles) {
      for (size_t part = 0; part < parts.size(); ++part) {
        kernels::Matmul matmul = parts[part];
        matmul.activations = activations;
        matmul.residual = residual.data();
        matmul.out = outs[part].data();
        multiply_piece(matmul, piece, scratch);
      }
    }
  };
  const StepLabel label = {"packed matmul", 2.0 * rows * weights_.columns * depth_,
                           4 * weights_.bundles * kernel.panel_bytes(depth_)};
  const size_t scratch_bytes = kernel.scratch_bytes(weights_.depth);
  if (!packs_alone) {
    const Tensor packed = used.emplace_back(packer.emit(steps, rows));
    steps.add(label, used, tiling.tasks(), scratch_bytes, [=](size_t task, std::byte* scratch) {
      multiply(task, packed.data<std::byte>(), scratch);
    });
    return;
  }

  // Each worker packs a single row for itself sooner than it could wait for another to do so. Its
  // scratch holds whether it has, the packed row, and room for packing or multiplying.
  const size_t room = cache_line + round_up(packer.row_bytes, cache_line);
  steps.add(label, x.used(used), tiling.tasks(),
            room + std::max(scratch_bytes, packer.scratch_bytes(1)),
            [=](size_t task, std::byte* scratch) {
              if (std::exchange(*scratch, std::byte{1}) == std::byte{0}) {
                packer.pack(0, 1, scratch + cache_line, scratch + room);
              }
              multiply(task, scratch + cache_line, scratch + room);
            });
}

Emitter lower(const Linear& op, const ir::Node& node, Compilation& compilation) {
  if (Emitter sparse = lower_if_sparse(op, node, compilation)) {
    return sparse;
  }
  if (Emitter emit = try_halves(op, node, compilation)) {
    return emit;
  }
  compilation.taken_inputs = {Linear::Weight, Linear::Bias};
  const PackedMatrix weights = reserve_matrix(compilation, node.inputs[Linear::Weight], op.gated);
  const ir::ValueId bias = node.inputs[Linear::Bias];
  const PackedLinear linear(op, weights,
                            bias == ir::absent
                                ? nullptr
                                : &reserve_bias(compilation, bias, "bias", weights,
                                                compilation.graph.value(bias).stored->to_floats()));
  return [&node, linear](Emission& steps) {
    const Shape& shape = steps.shape(node.output());
    const ir::AxisOrder order = ir::row_major_order(shape.rank());
    const Lines x = steps.input_lines(node.inputs[Linear::X]);
    const Runs residual = steps.input_runs(node.inputs[Linear::Residual], order);
    const Runs out = steps.output_runs(node.output(), order, 1, {node.inputs[Linear::Residual]});
    linear.emit(steps, shape.elements() / shape.back(), x, residual, {out});
  };
}

Emitter lower(const PartialLinear& op, const ir::Node& node, Compilation& compilation) {
  compilation.taken_inputs = {PartialLinear::Weight};
  const PackedLinear linear(op, reserve_matrix(compilation, node.inputs[PartialLinear::Weight]));
  return [&node, linear](Emission& steps) {
    const ir::AxisOrder order = ir::row_major_order(2);
    const Lines x = steps.input_lines(node.inputs[PartialLinear::X]);
    std::vector<Runs> results(node.outputs.size());
    std::ranges::transform(node.outputs, results.begin(),
                           [&](ir::ValueId id) { return steps.output_runs(id, order); });
    linear.emit(steps, steps.shape(node.output())[0], x, {}, std::move(results));
  };
}

Emitter lower(const Embedding& op, const ir::Node& node, Compilation& compilation) {
  compilation.taken_inputs = {Embedding::Table};
  const ir::ValueId id = node.inputs[Embedding::Table];
  const PackedMatrix table = reserve_matrix(compilation, id);
  return [op, &node, table](Emission& steps) {
    const Tensor indices = steps.input(node.inputs[Embedding::Indices]);
    const Tensor out = steps.dense_output(node.output());
    const auto body = [=, &state = steps.state()](size_t first, size_t rows) {
      for (size_t row = first; row < first + rows; ++row) {
        const auto index = static_cast<size_t>(*indices.row<int32_t>(row));
        if (index >= op.rows_before + table.columns + op.rows_after) {
          state.fail("an embedding index is out of range");
          return;
        }
        if (const size_t own = index - op.rows_before; own < table.columns) {
          table.kernel->unpack_column(table.packed->data + table.panel_offset(own), table.depth,
                                      own % table.kernel->panel_width, out.row(row));
        } else {
          std::fill_n(out.row(row), table.depth, -0.0F);
        }
      }
    };
    steps.add_by_rows({"unpack rows"}, std::array{indices, out}, steps.shape(node.output())[0],
                      table.depth, body);
  };
}

}  // namespace idaten::lowering
