// The sparse product, and the transposes into and out of it.
#include "kernels/simd/math.h"
#include "kernels/simd/transpose.h"
#include "kernels/sparse/kernels.h"

namespace idaten::kernels::IDATEN_ISA {
namespace {

// Enough sums to hide the latency of a multiply-add.
constexpr size_t group_columns = pieces(vector_registers, 8);
constexpr size_t step_bytes = group_columns * (sizeof(float) + sizeof(uint16_t));

using Line = F32[sparse_tile_vectors];

struct Chunk {
  Line lines[sparse_chunk_depth];
  Line zeros;
  Line probe;  // NaN for a row that has an infinity or a NaN, and zero for any other.
};

// Whatever lies outside the rows or the columns is zero.
[[gnu::noinline]] void copy_edge(const float* in, size_t stride, size_t rows, size_t columns,
                                 F32* square) {
#pragma GCC unroll 1
  for (size_t row = 0; row < lanes; ++row) {
    square[row] = row < rows ? load_floats(in + row * stride, columns) : F32{};
  }
}

void transpose_vector(const float* in, size_t stride, size_t rows, size_t depth, size_t vector,
                      Chunk& chunk) {
  F32 probes[2] = {};
  for (size_t first = 0; first < depth; first += lanes) {
    const float* from = in + first;
    size_t step = stride;
    F32 edge[lanes];
    if (rows < lanes || first + lanes > depth) {
      copy_edge(from, stride, rows, smaller(lanes, depth - first), edge);
      from = reinterpret_cast<const float*>(edge);
      step = lanes;
    }
    F32 square[lanes];
    IDATEN_UNROLL
    for (size_t row = 0; row < lanes; ++row, from = opaque(from + step)) {
      square[row] = load<F32>(from);
    }
    transpose(square);
    IDATEN_UNROLL
    for (size_t line = 0; line < lanes; ++line) {
      chunk.lines[first + line][vector] = square[line];
      probes[line % 2] = multiply_add(square[line], F32{}, probes[line % 2]);
    }
  }
  chunk.zeros[vector] = F32{};
  chunk.probe[vector] = probes[0] + probes[1];
}

void transpose_tile(const float* in, size_t stride, size_t rows, size_t depth, std::byte* tile) {
  for (size_t row = 0; row < rows; row += lanes) {
    for (size_t first = 0; first < depth; first += sparse_chunk_depth) {
      transpose_vector(in + row * stride + first, stride, rows - row,
                       smaller(sparse_chunk_depth, depth - first), row / lanes,
                       reinterpret_cast<Chunk*>(tile)[first / sparse_chunk_depth]);
    }
  }
}

IDATEN_INLINE const F32* line_of(const Chunk& chunk, const std::byte* step, size_t member) {
  const auto offset = load<uint16_t>(step + group_columns * sizeof(float) + 2 * member);
  return reinterpret_cast<const F32*>(reinterpret_cast<const std::byte*>(&chunk) + offset);
}

// Returns where the next run starts.
template <size_t Vectors>
[[gnu::noinline, gnu::flatten]] const std::byte* add_run(const Chunk& chunk, const std::byte* run,
                                                         size_t groups, bool is_first,
                                                         Line* totals) {
  for (; groups != 0; --groups) {
    const auto group = load<SparseGroup>(run);
    run += sizeof group;
    F32 sums[group_columns][Vectors];
    for_each_pair<group_columns, Vectors>([&](size_t member, size_t vector) {
      sums[member][vector] = is_first ? F32{} : totals[group.columns[member]][vector];
    });
#pragma GCC unroll 1
    for (const std::byte* end = run + group.steps * step_bytes; run != end; run += step_bytes) {
      __builtin_prefetch(run + prefetch_distance);
      IDATEN_UNROLL
      for (size_t member = 0; member < group_columns; ++member) {
        const F32 weight = broadcast(load<float>(run + member * sizeof(float)));
        const F32* line = line_of(chunk, run, member);
        IDATEN_UNROLL
        for (size_t vector = 0; vector < Vectors; ++vector) {
          sums[member][vector] = multiply_add(weight, line[vector], sums[member][vector]);
        }
      }
    }
    for_each_pair<group_columns, Vectors>([&](size_t member, size_t vector) {
      totals[group.columns[member]][vector] = sums[member][vector];
    });
  }
  return run;
}

// Adds what a run has skipped: NaN, if a row has more values that are not finite than the column's
// weights have met.
[[gnu::noinline]] void add_skipped(const Chunk& chunk, size_t depth, size_t vector,
                                   const std::byte* run, size_t groups, Line* totals) {
  const auto is_wild = [&](const F32* line) -> I32 { return ~(absolute(line[vector]) < infinity); };
  I32 wild = {};
#pragma GCC unroll 1
  for (size_t line = 0; line < depth; ++line) {
    wild += is_wild(chunk.lines[line]);
  }
  for (; groups != 0; --groups) {
    const auto group = load<SparseGroup>(run);
    run += sizeof group;
#pragma GCC unroll 1
    for (size_t member = 0; member < group_columns; ++member) {
      I32 met = {};
#pragma GCC unroll 1
      for (size_t step = 0; step < group.steps; ++step) {
        met += is_wild(line_of(chunk, run + step * step_bytes, member));
      }
      F32& total = totals[group.columns[member]][vector];
      total = met == wild ? total : chunk.probe[vector];
    }
    run += group.steps * step_bytes;
  }
}

[[gnu::noinline]] void store_edge(const SparseProduct& product, size_t first_row, size_t column,
                                  const F32* square) {
  const size_t count = smaller(lanes, product.columns - column);
  const size_t end = smaller(first_row + lanes, product.rows);
  for (size_t row = first_row; row < end; ++row) {
    F32 values = activate(product.epilogue.activation, square[row - first_row]);
    if (product.residual != nullptr) {
      values += load_floats(product.residual + row * product.residual_stride + column, count);
    }
    store_floats(product.out + row * product.out_stride + column,
                 clamp(values, product.epilogue.low, product.epilogue.high), count);
  }
}

void store_totals(const SparseProduct& product, const Line* totals) {
  const Epilogue epilogue = product.epilogue;
  const size_t stride = product.out_stride;
  const UnaryFunction inner = epilogue.activation.kind == UnaryKind::Identity
                                  ? UnaryFunction{UnaryKind::Clamp, -infinity, infinity}
                                  : epilogue.activation;
  const bool only_clamps = inner.kind == UnaryKind::Clamp && product.residual == nullptr;
  for (size_t row = 0; row < product.rows; row += lanes) {
    for (size_t column = 0; column < product.columns; column += lanes) {
      const size_t count = smaller(lanes, product.columns - column);
      const F32 bias = product.bias != nullptr ? load_floats(product.bias + column, count) : F32{};
      F32 square[lanes];
      IDATEN_UNROLL
      for (size_t line = 0; line < lanes; ++line) {
        square[line] = totals[column + line][row / lanes];
      }
      transpose(square);
      if (only_clamps && count == lanes && row + lanes <= product.rows) {
        float* to = product.out + row * stride + column;
        IDATEN_UNROLL
        for (size_t line = 0; line < lanes; ++line, to = opaque(to + stride)) {
          store(to, clamp(clamp(square[line] + bias, inner.alpha, inner.beta), epilogue.low,
                          epilogue.high));
        }
        continue;
      }
      F32 biased[lanes];
      IDATEN_UNROLL
      for (size_t line = 0; line < lanes; ++line) {
        biased[line] = square[line] + bias;
      }
      store_edge(product, row, column, biased);
    }
  }
}

void multiply(const SparseProduct& product, std::byte* scratch) {
  auto* totals = reinterpret_cast<Line*>(scratch);
  const size_t vectors = pieces(product.rows, lanes);
  const size_t groups = pieces(product.columns, lanes) * lanes / group_columns;
  const auto* chunk = reinterpret_cast<const Chunk*>(product.tile);
  const std::byte* next = product.block;
  for (size_t first = 0; first < product.depth; first += sparse_chunk_depth, ++chunk) {
    const std::byte* run = next;
    with_count<sparse_tile_vectors>(vectors, [&](auto count) {
      next = add_run<count.value>(*chunk, run, groups, first == 0, totals);
    });
    for (size_t vector = 0; vector < vectors; ++vector) {
      if (sum_of_lanes(chunk->probe[vector])[0] != 0.0F) [[unlikely]] {
        add_skipped(*chunk, smaller(sparse_chunk_depth, product.depth - first), vector, run, groups,
                    totals);
      }
    }
  }
  store_totals(product, totals);
}

}  // namespace

extern const SparseKernels sparse_kernels;
constinit const SparseKernels sparse_kernels = {
    .lanes = lanes,
    .group_columns = group_columns,
    .line_bytes = sizeof(Line),
    .chunk_bytes = sizeof(Chunk),
    .scratch_bytes = sparse_block_columns * sizeof(Line),
    .transpose = transpose_tile,
    .multiply = multiply,
};

}  // namespace idaten::kernels::IDATEN_ISA
