#include "lowering/sparse/family.h"

#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "lowering/convolution/neighbours.h"
#include "lowering/products/linear.h"
#include "lowering/sparse/matrix.h"

namespace idaten::lowering {
namespace {

using ir::Convolution;
using ir::Linear;
using sparse::Matrix;

// On Zen 5, with AVX-512, layers of 32 rows or more break even at 50% of zeros if they are wide and
// at 70% if they have a few dozen channels. One row fills one lane, and breaks even at 90%. With
// AVX2 each comes sooner.
constexpr size_t many_rows = 32;
constexpr double least_zeros_for_many_rows = 0.69;
constexpr double least_zeros_for_few_rows = 0.89;
constexpr size_t least_side = 16;

struct Product {
  const kernels::SparseKernels* kernels;
  const Matrix* weights;
  Epilogue epilogue;
  size_t rows;
  Lines x;
  Tensor bias;
  Runs residual;
  Runs out;
  size_t tiles = divide_up(rows, kernels::sparse_tile_vectors * kernels->lanes);

  // Tiles are whole vectors of rows, and nearly equal.
  size_t first_row(size_t tile) const {
    return std::min(rows, divide_up(rows, kernels->lanes) * tile / tiles * kernels->lanes);
  }
  size_t height(size_t tile) const { return first_row(tile + 1) - first_row(tile); }

  size_t tile_bytes() const {
    return divide_up(weights->depth, kernels::sparse_chunk_depth) * kernels->chunk_bytes;
  }
  bool in_place() const { return x.stages.empty() && x.lines_per_run == 1; }
  size_t scratch_bytes() const {
    const size_t tile_rows = kernels::sparse_tile_vectors * kernels->lanes;
    return std::max(kernels->scratch_bytes,
                    in_place() ? 0 : tile_rows * weights->depth * sizeof(float));
  }

  void transpose(size_t tile, std::byte* to, std::byte* scratch) const {
    auto* finished = reinterpret_cast<float*>(scratch);
    if (!in_place()) {
      x.compute(first_row(tile), height(tile), finished);
    }
    kernels->transpose(in_place() ? x.source.run(first_row(tile)) : finished,
                       in_place() ? x.source.stride : weights->depth, height(tile), weights->depth,
                       to);
  }

  void multiply(size_t tile, const std::byte* transposed, size_t block, std::byte* scratch) const {
    const size_t row = first_row(tile);
    const size_t column = block * kernels::sparse_block_columns;
    kernels->multiply(
        {.tile = transposed,
         .rows = height(tile),
         .depth = weights->depth,
         .block = weights->packed->data + weights->block_starts[block],
         .columns = std::min(kernels::sparse_block_columns, weights->columns - column),
         .bias = bias.slot == nullptr ? nullptr : bias.data() + column,
         .epilogue = epilogue,
         .residual = residual.slot == nullptr ? nullptr : residual.run(row) + column,
         .residual_stride = static_cast<size_t>(residual.stride),
         .out = out.run(row) + column,
         .out_stride = static_cast<size_t>(out.stride)},
        scratch);
  }
};

void emit(Product product, StepList& steps) {
  // Two vectors of rows repay a pass over the weights, and need not cross to another core.
  if (divide_up(product.rows, product.kernels->lanes) >= 2 * steps.workers()) {
    product.tiles = std::max(product.tiles, steps.workers());
  }
  const size_t blocks = product.weights->blocks();
  const size_t tile_bytes = product.tile_bytes();
  const StepLabel label = {"sparse matmul",
                           2.0 * product.rows * product.weights->columns * product.weights->depth,
                           product.weights->block_starts.back()};
  const bool has_enough_tiles =
      blocks == 1 || product.tiles == steps.workers() || product.tiles + 1 >= 2 * steps.workers();
  if (has_enough_tiles && !overwrites({&product.out, 1}, product.x)) {
    steps.add(
        label, product.x.used(std::array<Tensor, 3>{product.bias, product.residual, product.out}),
        product.tiles, tile_bytes + product.scratch_bytes(), [=](size_t tile, std::byte* scratch) {
          product.transpose(tile, scratch, scratch + tile_bytes);
          for (size_t block = 0; block < blocks; ++block) {
            product.multiply(tile, scratch, block, scratch + tile_bytes);
          }
        });
    return;
  }
  const Tensor tiles = steps.temporary(checked_multiply(product.tiles, tile_bytes));
  steps.add({"transpose rows"}, product.x.used({&tiles, 1}), product.tiles, product.scratch_bytes(),
            [=](size_t tile, std::byte* scratch) {
              product.transpose(tile, tiles.data<std::byte>() + tile * tile_bytes, scratch);
            });
  steps.add(
      label, std::array<Tensor, 4>{tiles, product.bias, product.residual, product.out},
      product.tiles * blocks, product.kernels->scratch_bytes, [=](size_t task, std::byte* scratch) {
        const size_t tile = task / blocks;
        product.multiply(tile, tiles.data<std::byte>() + tile * tile_bytes, task % blocks, scratch);
      });
}

// The two operators number their inputs alike.
Emitter lower_layer(const ir::Node& node, const Epilogue& epilogue, bool has_many_rows,
                    Compilation& compilation) {
  const ir::Graph& graph = compilation.graph;
  const ir::ValueInfo& weight = graph.value(node.inputs[Linear::Weight]);
  if (!convolution::is_all_f32(node, graph) || !weight.stored ||
      std::min(weight.type.shape[0], weight.type.shape[1]) < least_side) {
    return {};
  }
  std::optional<Matrix> weights =
      sparse::reserve_matrix(compilation, node.inputs[Linear::Weight],
                             has_many_rows ? least_zeros_for_many_rows : least_zeros_for_few_rows);
  if (!weights) {
    return {};
  }
  compilation.taken_inputs = {Linear::Weight};
  return [&node, epilogue, weights = *std::move(weights)](Emission& steps) {
    const Shape& shape = steps.shape(node.output());
    const bool is_linear = std::holds_alternative<Linear>(node.op);
    const ir::AxisOrder order =
        is_linear ? ir::row_major_order(shape.rank()) : ir::channels_last_order(shape.rank());
    const ir::ValueId x = node.inputs[Linear::X];
    emit({.kernels = &steps.isa().sparse(),
          .weights = &weights,
          .epilogue = epilogue,
          .rows = shape.elements() / weights.columns,
          .x = is_linear ? steps.input_lines(x) : Lines{steps.input_runs(x, order), weights.depth},
          .bias = steps.dense_input(node.inputs[Linear::Bias]),
          .residual = steps.input_runs(node.inputs[Linear::Residual], order),
          .out = steps.output_runs(node.output(), order, 1, {node.inputs[Linear::Residual]})},
         steps);
  };
}

}  // namespace

Emitter lower_if_sparse(const Linear& op, const ir::Node& node, Compilation& compilation) {
  if (op.gated || op.segments != 1) {
    return {};
  }
  // The first axis is the batch. A sequence of unknown length may be a decoder's one token.
  const Shape& result = compilation.graph.value(node.output()).type.shape;
  const size_t item = result.elements(1);
  const bool has_many_rows =
      result.rank() > 2 && item != dynamic && item / result.back() >= many_rows;
  return lower_layer(node, op.epilogue, has_many_rows, compilation);
}

Emitter lower_if_sparse(const Convolution& op, const ir::Node& node, Compilation& compilation) {
  if (!convolution::is_pointwise(op)) {
    return {};
  }
  const Shape& result = compilation.graph.value(node.output()).type.shape;
  // An image of unknown size counts as large.
  return lower_layer(node, op.epilogue, result.elements(2) >= many_rows, compilation);
}

bool may_be_sparse(const ir::Node& convolution, const ir::Graph& graph) {
  const quant::StoredTensor& weights = *graph.value(convolution.inputs[Convolution::Weight]).stored;
  return convolution::is_pointwise(std::get<Convolution>(convolution.op)) &&
         std::min(weights.shape[0], weights.shape[1]) >= least_side &&
         sparse::looks_sparse(weights);
}

}  // namespace idaten::lowering
