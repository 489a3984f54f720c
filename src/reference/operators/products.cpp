#include <numeric>

#include "base/arithmetic.h"
#include "base/attention_mask.h"
#include "reference/functions.h"
#include "reference/operators/definitions.h"

namespace idaten::reference {

using namespace ir;

namespace {

Shape batch_of(const Shape& shape) {
  return axes_between(shape, 0, std::max<size_t>(shape.rank(), 2) - 2);
}

// From one matrix to the next, for a tensor whose leading axes broadcast to `batch`.
Strides batch_strides(const Shape& shape, const Shape& batch) {
  return broadcast_strides(batch_of(shape), dense_strides(shape), batch);
}

struct Product {
  size_t rows;
  size_t depth;
  size_t columns;
};

// `at` has the offsets of the left, the right and the resulting matrix. Several rows share each
// converted part of the right one.
template <typename T>
void multiply(const Operands& in, const Product& size, const std::array<size_t, 3>& at) {
  std::array<Chunk<T>, 8> sums;
  Chunk<T> right;
  for (size_t top = 0; top < size.rows; top += sums.size()) {
    const size_t height = std::min(sums.size(), size.rows - top);
    for (size_t column = 0; column < size.columns; column += chunk_size) {
      const size_t width = std::min(chunk_size, size.columns - column);
      for (size_t row = 0; row < height; ++row) {
        std::fill_n(sums[row].begin(), width, T{0});
      }
      for (size_t step = 0; step < size.depth; ++step) {
        std::array<T, sums.size()> left;
        read(in[MatMul::Left], {at[0] + top * size.depth + step, height, size.depth}, left.data());
        read(in[MatMul::Right], {at[1] + step * size.columns + column, width}, right.data());
        for (size_t row = 0; row < height; ++row) {
          for (size_t index = 0; index < width; ++index) {
            sums[row][index] += left[row] * right[index];
          }
        }
      }
      for (size_t row = 0; row < height; ++row) {
        write(in.result(), {at[2] + (top + row) * size.columns + column, width}, sums[row].data());
      }
    }
  }
}

// sums += factor * numbers, for numbers that are `step` apart.
void add_scaled(std::span<double> sums, double factor, const float* numbers, size_t step = 1) {
  for (size_t index = 0; index < sums.size(); ++index) {
    sums[index] += factor * numbers[index * step];
  }
}

}  // namespace

Failure run(const Linear& op, const Operands& in) {
  const TensorView& out = in.result();
  const size_t depth = in[Linear::X].shape().back();
  const size_t columns = out.shape().back();
  const auto affine = [&](size_t row, size_t column) {
    const float* x = in[Linear::X].as<float>() + row * depth;
    const float* weights = in[Linear::Weight].as<float>() + column * depth;
    return std::inner_product(x, x + depth, weights, number_at(in.find(Linear::Bias), column),
                              std::plus<double>(), std::multiplies<double>());
  };
  for (size_t row = 0, rows = out.size() / columns; row < rows; ++row) {
    for (size_t column = 0; column < columns; ++column) {
      const size_t place = row * columns + column;
      const double value = unary_element(op.epilogue.activation, affine(row, column)) *
                           (op.gated ? affine(row, columns + column) : 1);
      out.as<float>()[place] = static_cast<float>(
          clamped(op.epilogue, value + number_at(in.find(Linear::Residual), place)));
    }
  }
  return nullptr;
}

Failure run(const MatMul& /*op*/, const Operands& in) {
  const Shape& left = in[MatMul::Left].shape();
  const Shape& right = in[MatMul::Right].shape();
  const Product size = {left.rank() > 1 ? left[left.rank() - 2] : 1, left.back(),
                        right.rank() > 1 ? right.back() : 1};
  const Shape batch =
      axes_between(in.result().shape(), 0, std::max(batch_of(left).rank(), batch_of(right).rank()));
  // Unsigned arithmetic wraps to the right bits for signed integers too.
  const auto multiply_one =
      is_float(in.result().type.dtype) ? multiply<double> : multiply<uint64_t>;
  const Walk matrices(batch, {batch_strides(left, batch), batch_strides(right, batch)});
  matrices.elements([&](size_t matrix, const Offsets& at) {
    multiply_one(in, size,
                 {static_cast<size_t>(at[0]), static_cast<size_t>(at[1]),
                  matrix * size.rows * size.columns});
  });
  return nullptr;
}

size_t scratch_of(const DotProductAttention& /*op*/, const Operands& in) {
  const Shape& values = in[DotProductAttention::Values].shape();
  return checked_multiply(values[values.rank() - 2] + values.back(), sizeof(double));
}

Failure run(const DotProductAttention& op, const Operands& in) {
  const TensorView& queries = in[DotProductAttention::Queries];
  const TensorView& keys = in[DotProductAttention::Keys];
  const TensorView& values = in[DotProductAttention::Values];
  const TensorView* mask = in.find(DotProductAttention::Mask);
  const Shape& shape = in.result().shape();
  const size_t last = shape.rank() - 1;
  const size_t depth = queries.shape().back();
  const size_t key_count = keys.shape().back();
  const std::span scores(in.scratch<double>(), values.shape()[values.shape().rank() - 2]);
  const std::span sums(scores.data() + scores.size(), shape.back());

  const Shape batch = batch_of(shape);
  const Strides mask_strides = mask == nullptr ? Strides{} : repeating(mask->shape(), shape);
  const Walk rows(axes_between(shape, 0, last),
                  {repeating(queries.shape(), shape), batch_strides(keys.shape(), batch),
                   batch_strides(values.shape(), batch), mask_strides});
  rows.elements([&](size_t row, const Offsets& at) {
    std::fill_n(scores.data(), scores.size() + sums.size(), 0.0);
    for (size_t step = 0; step < depth && !scores.empty(); ++step) {
      // A mask may broadcast a single key.
      add_scaled(scores, double{op.scale} * queries.as<float>()[at[0] + step],
                 keys.as<float>() + at[1] + step * key_count, key_count == 1 ? 0 : 1);
    }
    for (size_t key = 0; key < scores.size() && mask != nullptr; ++key) {
      const float bias = mask->as<float>()[at[3] + key * mask_strides[last]];
      scores[key] = bias < absorbing_mask ? bias : scores[key] + bias;
    }
    softmax(scores);
    for (size_t position = 0; position < scores.size(); ++position) {
      add_scaled(sums, scores[position], values.as<float>() + at[2] + position * sums.size());
    }
    write(in.result(), {row * sums.size(), sums.size()}, sums.data());
  });
  return nullptr;
}

size_t scratch_of(const TextAttention& /*op*/, const Operands& in) {
  const Shape& shape = in.result().shape();
  return checked_multiply(shape[0] + shape[2], sizeof(double));
}

Failure run(const TextAttention& op, const Operands& in) {
  using Op = TextAttention;
  const Shape& shape = in.result().shape();
  const size_t heads = shape[1];
  const size_t head_size = shape[2];
  const std::span offsets(in[Op::Offsets].as<int32_t>(), in[Op::Offsets].size());
  const auto head_of = [&](size_t input, size_t token, size_t head) {
    return in[input].as<float>() + (token * heads + head) * head_size;
  };
  const std::span sums(in.scratch<double>(), head_size);
  if (offsets.front() != 0 || static_cast<size_t>(offsets.back()) != shape[0]) {
    return index_out_of_range;
  }
  for (size_t text = 0; text + 1 < offsets.size(); ++text) {
    const auto first = static_cast<size_t>(offsets[text]);
    const auto end = static_cast<size_t>(offsets[text + 1]);
    if (end < first || end > shape[0] || end - first > op.longest) {
      return index_out_of_range;
    }
    const std::span scores(sums.data() + head_size, end - first);
    for (size_t row = first * heads; row < end * heads; ++row) {
      const float* query = head_of(Op::Queries, row / heads, row % heads);
      for (size_t token = first; token < end; ++token) {
        scores[token - first] =
            op.scale * std::inner_product(query, query + head_size,
                                          head_of(Op::Keys, token, row % heads), 0.0,
                                          std::plus<double>(), std::multiplies<double>());
      }
      softmax(scores);
      std::ranges::fill(sums, 0.0);
      for (size_t token = first; token < end; ++token) {
        add_scaled(sums, scores[token - first], head_of(Op::Values, token, row % heads));
      }
      write(in.result(), {row * head_size, head_size}, sums.data());
    }
  }
  return nullptr;
}

}  // namespace idaten::reference
