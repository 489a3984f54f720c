// The products whose operands are all computed at run time: stacks of matrices that broadcast.
#include <algorithm>

#include "base/arithmetic.h"
#include "lowering/cache_line.h"
#include "lowering/elementwise/family.h"
#include "lowering/products/family.h"

namespace idaten::lowering {
namespace {

using ir::DotProductAttention;
using ir::MatMul;

// Matrices with contiguous rows, seen with the result's leading axes.
struct Stack {
  Tensor tensor;
  Shape shape;

  size_t row_stride() const { return tensor.strides[shape.rank() - 2]; }

  float* at(size_t matrix, size_t row, size_t column = 0) const {
    if (tensor.slot == nullptr) {
      return nullptr;
    }
    float* start = tensor.data() + row * row_stride() + column;
    for (size_t axis = shape.rank() - 2; axis-- > 0; matrix /= shape[axis]) {
      start += static_cast<ptrdiff_t>(matrix % shape[axis]) * tensor.strides[axis];
    }
    return start;
  }
  kernels::MatrixView view(size_t matrix, size_t row, size_t column = 0) const {
    return {at(matrix, row, column), tensor.slot == nullptr ? 0 : row_stride()};
  }
};

size_t rows_of(const Shape& shape) {
  return shape[shape.rank() - 2];
}

// An operand in the result's leading axes. It is copied if its rows are not contiguous or not a
// whole `multiple` long, or if it is `reread` and its rows lie far apart, where they would fall in
// few sets of the cache. The padding of a copy is never used, so it needs no value.
Stack stack_of(Emission& steps, ir::ValueId id, const Shape& result, size_t multiple,
               bool reread = false) {
  const Shape& shape = steps.shape(id);
  Tensor tensor = steps.input(id);
  const size_t last = shape.rank() - 1;
  const bool is_scattered = static_cast<size_t>(tensor.strides[last - 1]) > 2 * shape.back();
  if ((reread && is_scattered) || tensor.strides[last] != 1 || tensor.strides[last - 1] < 0 ||
      shape.back() % multiple != 0) {
    Shape padded = shape;
    padded.back() = round_up(shape.back(), multiple);
    // For the same reason.
    padded.back() += padded.back() % (8 * line_floats) == 0 ? line_floats : 0;
    Tensor copy = steps.temporary(ir::TensorType{DType::F32, padded}.bytes());
    copy.strides = ir::dense_strides(padded);
    emit_copy(steps, steps.type(id), tensor, copy);
    tensor = copy;
  }
  tensor.strides = ir::broadcast_strides(shape, tensor.strides, result);
  return {tensor, result};
}

// The result keeps the order of the left operand's leading axes and rows. Heads that were a view
// of [tokens, heads * width] then join again without a copy.
Stack result_of(Emission& steps, const ir::Node& node, const Stack& left) {
  const Shape& shape = steps.shape(node.output());
  ir::AxisOrder order;
  for (const size_t axis : ir::order_of(shape, left.tensor.strides)) {
    if (axis != shape.rank() - 1) {
      order.push_back(axis);
    }
  }
  order.push_back(shape.rank() - 1);
  return {steps.output(node.output(), order), shape};
}

// Vectors, empty operands and other dtypes are rare enough to leave to the reference.
bool fits_kernels(const Emission& steps, std::span<const ir::ValueId> operands) {
  return std::ranges::all_of(operands, [&](ir::ValueId id) {
    return steps.type(id).dtype == DType::F32 && steps.shape(id).rank() >= 2 &&
           steps.shape(id).elements() != 0;
  });
}

// Tasks of one matrix are consecutive, so that a worker keeps its right operand in the cache.
struct Blocks {
  size_t rows;
  size_t task_rows;
  size_t across;

  Blocks(size_t all_rows, size_t row_work, size_t tile_rows, size_t column_blocks)
      : rows(all_rows), across(column_blocks) {
    constexpr size_t least_work = size_t{256} << 10;
    task_rows = round_up(divide_up(least_work, row_work), 4 * tile_rows);
  }

  size_t down() const { return divide_up(rows, task_rows); }
  size_t per_matrix() const { return across * down(); }
  size_t matrix(size_t task) const { return task / per_matrix(); }
  size_t column_block(size_t task) const { return task / down() % across; }
  size_t first_row(size_t task) const { return task % down() * task_rows; }
  size_t row_count(size_t task) const { return std::min(task_rows, rows - first_row(task)); }
};

size_t matrices_in(const Shape& shape) {
  return shape.elements() / shape.elements(shape.rank() - 2);
}

void emit_matmul(const ir::Node& node, Emission& steps) {
  const kernels::DenseKernels& kernels = steps.isa().dense();
  const Shape& shape = steps.shape(node.output());
  const size_t depth = steps.shape(node.inputs[MatMul::Left]).back();
  const Stack left = stack_of(steps, node.inputs[MatMul::Left], shape, 1);
  const Stack right = stack_of(steps, node.inputs[MatMul::Right], shape, kernels.lanes);
  const Stack out = result_of(steps, node, left);

  // A block of the right operand stays in the L2 cache while the rows pass it.
  constexpr size_t block_elements = size_t{32} << 10;
  const size_t width = round_up(divide_up(block_elements, depth), 4 * kernels.lanes);
  const size_t columns = shape.back();
  const Blocks blocks(rows_of(shape), depth * std::min(width, columns), kernels.tile_rows,
                      divide_up(columns, width));
  const auto body = [=, &kernels](size_t task, std::byte* /*scratch*/) {
    const size_t matrix = blocks.matrix(task);
    const size_t row = blocks.first_row(task);
    const size_t column = blocks.column_block(task) * width;
    kernels.multiply({left.view(matrix, row), right.view(matrix, 0, column),
                      out.at(matrix, row, column), out.row_stride(), blocks.row_count(task), depth,
                      std::min(width, columns - column)});
  };
  steps.add({"batched matmul", 2.0 * shape.elements() * depth},
            std::array{left.tensor, right.tensor, out.tensor},
            matrices_in(shape) * blocks.per_matrix(), 0, body);
}

// The kernel reads a mask row by row, and computes the rows and positions of the scores alone.
bool mask_fits(const ir::Node& node, const Emission& steps) {
  const ir::ValueId mask = node.inputs[DotProductAttention::Mask];
  const size_t positions = steps.shape(node.inputs[DotProductAttention::Keys]).back();
  return mask == ir::absent ||
         (fits_kernels(steps, {&mask, 1}) && steps.shape(mask).back() == positions &&
          rows_of(steps.shape(node.inputs[DotProductAttention::Queries])) ==
              rows_of(steps.shape(node.output())));
}

void emit_attention(const DotProductAttention& op, const ir::Node& node, Emission& steps) {
  using Op = DotProductAttention;
  const kernels::DenseKernels& kernels = steps.isa().dense();
  const Shape& shape = steps.shape(node.output());
  const Shape& key_shape = steps.shape(node.inputs[Op::Keys]);
  const Stack queries = stack_of(steps, node.inputs[Op::Queries], shape, 1);
  const Stack keys = stack_of(steps, node.inputs[Op::Keys], shape, kernels.lanes);
  const Stack values = stack_of(steps, node.inputs[Op::Values], shape, kernels.lanes,
                                rows_of(shape) > 8 * kernels.tile_rows);
  const Stack mask = node.inputs[Op::Mask] == ir::absent
                         ? Stack()
                         : stack_of(steps, node.inputs[Op::Mask], shape, 1);
  const Stack out = result_of(steps, node, queries);

  const size_t depth = rows_of(key_shape);
  const size_t positions = key_shape.back();
  const size_t width = shape.back();
  const Blocks blocks(rows_of(shape), positions * (depth + width), kernels.tile_rows, 1);
  const auto body = [=, &kernels](size_t task, std::byte* scratch) {
    const size_t matrix = blocks.matrix(task);
    const size_t row = blocks.first_row(task);
    kernels.attend({queries.view(matrix, row), keys.view(matrix, 0), values.view(matrix, 0),
                    mask.view(matrix, row), out.at(matrix, row), out.row_stride(),
                    blocks.row_count(task), depth, positions, width, op.scale},
                   scratch);
  };
  steps.add({"attention", 2.0 * matrices_in(shape) * rows_of(shape) * positions * (depth + width)},
            std::array{queries.tensor, keys.tensor, values.tensor, mask.tensor, out.tensor},
            matrices_in(shape) * blocks.per_matrix(),
            kernels.attention_scratch_bytes(positions, width), body);
}

}  // namespace

Emitter lower(const MatMul& /*op*/, const ir::Node& node, Compilation& /*compilation*/) {
  return [&node](Emission& steps) {
    if (fits_kernels(steps, node.inputs)) {
      emit_matmul(node, steps);
    } else {
      emit_reference(node, steps);
    }
  };
}

Emitter lower(const DotProductAttention& op, const ir::Node& node, Compilation& /*compilation*/) {
  return [op, &node](Emission& steps) {
    if (fits_kernels(steps, std::span(node.inputs).first(DotProductAttention::Mask)) &&
        mask_fits(node, steps)) {
      emit_attention(op, node, steps);
    } else {
      emit_reference(node, steps);
    }
  };
}

}  // namespace idaten::lowering
