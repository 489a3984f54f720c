// Matmul and attention of f32 operands that are all computed at run time.
#include "kernels/attention_weights.h"
#include "kernels/strided_product.h"
#include "kernels/table.h"

namespace idaten::kernels::IDATEN_ISA {
namespace {

constexpr size_t tile_rows = strided_tile_rows;

// Of at most one tile's rows.
void multiply_tile(const DenseProduct& tile) {
  const size_t whole = tile.columns / lanes;
  StridedProduct product = {.left = tile.left.data,
                            .left_stride = tile.left.stride,
                            .right = reinterpret_cast<const std::byte*>(tile.right.data),
                            .step_bytes = tile.right.stride * sizeof(float),
                            .vector_stride_bytes = vector_bytes,
                            .steps = tile.depth,
                            .vectors = whole,
                            .out = tile.out,
                            .out_stride = tile.out_stride};
  multiply_strided<false>(tile.rows, product);
  if (const size_t rest = tile.columns % lanes; rest != 0) {
    float last[tile_rows * lanes];
    product.right += whole * vector_bytes;
    product.vectors = 1;
    product.out = last;
    product.out_stride = lanes;
    multiply_strided<false>(tile.rows, product);
    for (size_t row = 0; row < tile.rows; ++row) {
      store_floats(tile.out + row * tile.out_stride + whole * lanes, load<F32>(last + row * lanes),
                   rest);
    }
  }
}

void multiply(const DenseProduct& product) {
  for (size_t row = 0; row < product.rows; row += tile_rows) {
    DenseProduct tile = product;
    tile.left.data += row * product.left.stride;
    tile.out += row * product.out_stride;
    tile.rows = smaller(tile_rows, product.rows - row);
    multiply_tile(tile);
  }
}

size_t padded(size_t count) {
  return pieces(count, lanes) * lanes;
}

size_t attention_scratch_bytes(size_t positions) {
  return tile_rows * padded(positions) * sizeof(float);
}

// Returns the reciprocal of the weights' sum.
float weigh_row(const DenseAttention& attention, size_t row, float* scores) {
  const float* mask = attention.mask.data;
  for_each_vector(attention.positions, [&](size_t index, size_t count) {
    F32 values = load<F32>(scores + index) * attention.scale;
    if (mask != nullptr) {
      values += load_floats(mask + row * attention.mask.stride + index, count);
    }
    store(scores + index, values);
  });
  return 1.0F / weigh_scores(scores, attention.positions, {0, attention.positions}).sum;
}

void attend(const DenseAttention& attention, std::byte* scratch) {
  auto* scores = reinterpret_cast<float*>(scratch);
  const size_t stride = padded(attention.positions);
  for (size_t first = 0; first < attention.rows; first += tile_rows) {
    const size_t rows = smaller(tile_rows, attention.rows - first);
    const MatrixView queries = {attention.queries.data + first * attention.queries.stride,
                                attention.queries.stride};
    multiply_tile({queries, attention.keys, scores, stride, rows, attention.depth, stride});
    float factors[tile_rows];
    for (size_t row = 0; row < rows; ++row) {
      factors[row] = weigh_row(attention, first + row, scores + row * stride);
    }
    float* out = attention.out + first * attention.out_stride;
    multiply_tile({{scores, stride},
                   attention.values,
                   out,
                   attention.out_stride,
                   rows,
                   attention.positions,
                   attention.width});
    for (size_t row = 0; row < rows; ++row, out += attention.out_stride) {
      for_each_vector(attention.width, [&](size_t index, size_t count) {
        store_floats(out + index, load_floats(out + index, count) * factors[row], count);
      });
    }
  }
}

}  // namespace

constinit const DenseKernels dense_kernels = {lanes, tile_rows, multiply, attention_scratch_bytes,
                                              attend};

}  // namespace idaten::kernels::IDATEN_ISA
