// Matmul and attention of f32 operands that are all computed at run time.
#include "base/attention_mask.h"
#include "kernels/simd/math.h"
#include "kernels/strided_product.h"
#include "kernels/table.h"

namespace idaten::kernels::IDATEN_ISA {
namespace {

constexpr size_t tile_rows = strided_tile_rows;

// The whole vectors of the rows from `row` on.
StridedProduct as_strided(const DenseProduct& product, size_t row) {
  return {.left = product.left.data + row * product.left.stride,
          .left_stride = product.left.stride,
          .steps = product.depth,
          .vectors = product.columns / lanes,
          .out = product.out + row * product.out_stride,
          .out_stride = product.out_stride};
}

void multiply(const DenseProduct& product) {
  const size_t rest = product.columns % lanes;
  for (size_t first = 0; first < product.rows; first += tile_rows) {
    const size_t rows = smaller(tile_rows, product.rows - first);
    StridedProduct tile = as_strided(product, first);
    multiply_strided(rows, tile, product.right.data, product.right.stride);
    if (rest == 0) {
      continue;
    }
    float* out = tile.out + tile.vectors * lanes;
    float last[tile_rows * lanes];
    const float* right = product.right.data + tile.vectors * lanes;
    tile.vectors = 1;
    tile.out = last;
    tile.out_stride = lanes;
    multiply_strided(rows, tile, right, product.right.stride);
    for (size_t row = 0; row < rows; ++row) {
      store_floats(out + row * product.out_stride, load<F32>(last + row * lanes), rest);
    }
  }
}

// The rows whose scores are held at once, so that a block of keys or values is fetched into the
// L1 cache once for all of them.
constexpr size_t band_rows = 4 * tile_rows;
constexpr size_t block_positions = 64;

size_t padded(size_t count) {
  return pieces(count, lanes) * lanes;
}

// An odd number of cache lines apart, rows do not compete for the same sets of the cache.
size_t score_stride(size_t positions) {
  return (pieces(positions * sizeof(float), cache_line) | 1) * cache_line / sizeof(float);
}

size_t attention_scratch_bytes(size_t positions, size_t width) {
  return band_rows * (score_stride(positions) + padded(width)) * sizeof(float);
}

// Scales and masks a row's scores, and returns the largest of each lane.
IDATEN_INLINE F32 mask_row(const DenseAttention& attention, const float* mask, float* scores) {
  const F32 scale = broadcast(attention.scale);
  F32 largest = broadcast(-infinity);
  for_each_vector(attention.positions, [&](size_t index, size_t count) {
    const F32 bias = mask != nullptr ? load_floats(mask + index, count) : F32{};
    const F32 sums = multiply_add(load<F32>(scores + index), scale, bias);
    const F32 values = keep_first(bias < absorbing_mask ? bias : sums, count, -infinity);
    store(scores + index, values);
    largest = larger(values, largest);
  });
  return largest;
}

// Replaces scores with exp(score - largest), and returns the sum of each lane.
IDATEN_INLINE F32 weigh_row(size_t positions, F32 largest, float* scores) {
  constexpr float octaves = 1.44269504F;
  F32 sum{};
  for (size_t index = 0; index < positions; index += lanes) {
    const F32 weights = binary_exponential((load<F32>(scores + index) - largest) * octaves);
    store(scores + index, weights);
    sum += weights;
  }
  return sum;
}

// Leaves the reciprocal of each row's sum in `factors`. One row's softmax is a long chain, so each
// stage takes all of the rows.
void weigh_band(const DenseAttention& attention, size_t first, size_t rows, float* scores,
                F32* factors) {
  const size_t stride = score_stride(attention.positions);
  const MatrixView mask = attention.mask;
  for (size_t row = 0; row < rows; ++row) {
    float* own = scores + row * stride;
    factors[row] = mask.data == nullptr
                       ? mask_row(attention, nullptr, own)
                       : mask_row(attention, mask.data + (first + row) * mask.stride, own);
  }
  for (size_t row = 0; row < rows; ++row) {
    factors[row] = largest_of_lanes(factors[row]);
  }
  for (size_t row = 0; row < rows; ++row) {
    factors[row] = weigh_row(attention.positions, factors[row], scores + row * stride);
  }
  for (size_t row = 0; row < rows; ++row) {
    factors[row] = broadcast(1.0F / sum_of_lanes(factors[row])[0]);
  }
}

// `whole` has whole vectors for columns, and one band's rows.
void multiply_band(const DenseProduct& whole, bool accumulate) {
  for (size_t row = 0; row < whole.rows; row += tile_rows) {
    StridedProduct product = as_strided(whole, row);
    product.accumulate = accumulate;
    multiply_strided(smaller(tile_rows, whole.rows - row), product, whole.right.data,
                     whole.right.stride);
  }
}

void attend_band(const DenseAttention& attention, size_t first, size_t rows, float* scores) {
  const auto& [queries, keys, values, mask, out, out_stride, all_rows, depth, positions, width,
               scale] = attention;
  const size_t stride = score_stride(positions);
  float* sums = scores + band_rows * stride;
  for (size_t start = 0; start < positions; start += block_positions) {
    multiply_band({{queries.data + first * queries.stride, queries.stride},
                   {keys.data + start, keys.stride},
                   scores + start,
                   stride,
                   rows,
                   depth,
                   padded(smaller(block_positions, positions - start))},
                  false);
  }
  F32 factors[band_rows];
  weigh_band(attention, first, rows, scores, factors);
  for (size_t start = 0; start < positions; start += block_positions) {
    multiply_band({{scores + start, stride},
                   {values.data + start * values.stride, values.stride},
                   sums,
                   padded(width),
                   rows,
                   smaller(block_positions, positions - start),
                   padded(width)},
                  start != 0);
  }
  for (size_t row = 0; row < rows; ++row) {
    float* to = out + (first + row) * out_stride;
    const float* from = sums + row * padded(width);
    for_each_vector(width, [&](size_t index, size_t count) {
      store_floats(to + index, load<F32>(from + index) * factors[row], count);
    });
  }
}

void attend(const DenseAttention& attention, std::byte* scratch) {
  for (size_t first = 0; first < attention.rows; first += band_rows) {
    attend_band(attention, first, smaller(band_rows, attention.rows - first),
                reinterpret_cast<float*>(scratch));
  }
}

}  // namespace

constinit const DenseKernels dense_kernels = {
    lanes, tile_rows, strided_tile_columns, multiply, attention_scratch_bytes, attend};

}  // namespace idaten::kernels::IDATEN_ISA
