// The short convolution, the delta rule and the gate of a gated delta-net layer.
#include "kernels/delta_net/kernels.h"
#include "kernels/simd/elementary.h"

namespace idaten::kernels::IDATEN_ISA {
namespace {

// A run of channels lies too far from the next token's for the CPU's own prefetchers.
constexpr size_t token_lead = 4;

IDATEN_INLINE const float* row_of(const MatrixView& matrix, size_t row) {
  return matrix.data + row * matrix.stride;
}

IDATEN_INLINE void prefetch_floats(const float* from, size_t count) {
  for (size_t index = 0; index < count; index += cache_line / sizeof(float)) {
    __builtin_prefetch(from + index);
  }
}

// Counting from the oldest row of the state.
IDATEN_INLINE const float* history_row(const CausalConvolution& call, size_t row) {
  return row + 1 < call.taps ? call.from + row * call.channels
                             : row_of(call.in, row + 1 - call.taps);
}

// `Taps` is a bound, and exact if it is the usual 4.
template <size_t Taps>
void convolve_tokens(const CausalConvolution& given) {
  const CausalConvolution call = given;
  const size_t taps = Taps == most_causal_taps ? call.taps : Taps;
  for (size_t token = 0; token < call.tokens; ++token) {
    const float* rows[Taps] = {};
    for (size_t tap = 0; tap < taps; ++tap) {
      rows[tap] = history_row(call, token + tap);
    }
    const size_t later = smaller(token + token_lead, call.tokens - 1);
    for_each_vector(call.channels, [&](size_t index, size_t count) {
      __builtin_prefetch(row_of(call.in, later) + index);
      __builtin_prefetch(call.out + later * call.out_stride + index);
      F32 sum{};
      for (size_t tap = 0; tap < taps; ++tap) {
        sum = multiply_add(load_floats(rows[tap] + index, count),
                           load_floats(row_of(call.weights, tap) + index, count), sum);
      }
      store_floats(call.out + token * call.out_stride + index, times_sigmoid(sum, sum), count);
    });
  }
}

void convolve(const CausalConvolution& call) {
  call.taps == 4 ? convolve_tokens<4>(call) : convolve_tokens<most_causal_taps>(call);
  // Rows only move towards the front, so this works in place.
  for (size_t row = 0; row + 1 < call.taps; ++row) {
    const float* source = history_row(call, call.tokens + row);
    for_each_vector(call.channels, [&](size_t index, size_t count) {
      store_floats(call.to + row * call.channels + index, load_floats(source + index, count),
                   count);
    });
  }
}

// With AVX-512 and keys of 128, a strip is 16 KiB.
constexpr size_t strip_vectors = 2;
constexpr size_t strip_columns = strip_vectors * lanes;
// Even and odd rows have sums of their own, so that no multiply-add waits for another.
constexpr size_t row_pair = 2;
// So many tokens are prepared at once, and then go through one strip after another.
constexpr size_t block_tokens = 64;

// A strip's rows, of which those past the key size stay zero.
size_t padded_rows(size_t key_size) {
  return pieces(key_size, lanes) * lanes;
}

size_t strip_floats(size_t key_size) {
  return padded_rows(key_size) * strip_columns;
}

size_t scratch_bytes(size_t key_size) {
  return block_tokens * 2 * padded_rows(key_size) * sizeof(float);
}

// What the tokens of a block do to every strip.
struct Block {
  size_t first;
  size_t tokens;
  size_t rows;
  float* vectors;  // Each token's key and query, normalised.
  float decays[block_tokens];
  float strengths[block_tokens];

  float* key(size_t token) const { return vectors + token * 2 * rows; }
  float* query(size_t token) const { return key(token) + rows; }
};

// Writes whole vectors.
IDATEN_INLINE void scale_to_length(const DeltaRule& call, const float* in, float length,
                                   float* out) {
  F32 squares{};
  for_each_vector(call.key_size, [&](size_t index, size_t count) {
    const F32 values = load_floats(in + index, count);
    squares = multiply_add(values, values, squares);
  });
  const float factor = length / __builtin_sqrtf(sum_of_lanes(squares)[0] + call.length_epsilon);
  for_each_vector(call.key_size, [&](size_t index, size_t count) {
    store(out + index, load_floats(in + index, count) * factor);
  });
}

void prepare(const DeltaRule& call, Block& block) {
  const float query_length = 1.0F / __builtin_sqrtf(static_cast<float>(call.key_size));
  for (size_t token = 0; token < block.tokens; ++token) {
    const size_t row = block.first + token;
    if (const size_t later = row + token_lead; later < call.tokens) {
      prefetch_floats(row_of(call.keys, later), call.key_size);
      prefetch_floats(row_of(call.queries, later), call.key_size);
    }
    scale_to_length(call, row_of(call.keys, row), 1.0F, block.key(token));
    scale_to_length(call, row_of(call.queries, row), query_length, block.query(token));
    block.decays[token] = *row_of(call.steps, row);
    block.strengths[token] = *row_of(call.strengths, row);
  }
  for_each_vector(block.tokens, [&](size_t index, size_t count) {
    const F32 steps = softplus(load_floats(block.decays + index, count) + call.bias);
    store(block.decays + index, exponential(steps * call.rate));
    store(block.strengths + index,
          times_sigmoid(broadcast(1.0F), load_floats(block.strengths + index, count)));
  });
}

// The product of a strip and a key or a query.
struct Reading {
  F32 sums[row_pair][strip_vectors] = {};

  IDATEN_INLINE void add(size_t parity, size_t vector, F32 entries, F32 factor) {
    sums[parity][vector] = multiply_add(entries, factor, sums[parity][vector]);
  }
  IDATEN_INLINE F32 total(size_t vector) const { return sums[0][vector] + sums[1][vector]; }
};

// Calls body(row, parity) for all of a strip's rows, in order.
template <typename Body>
IDATEN_INLINE void for_each_row(size_t rows, const Body& body) {
  for (size_t first = 0; first < rows; first += row_pair) {
    body(first, 0);
    body(first + 1, 1);
  }
}

// What one token does to one strip.
struct Update {
  const float* from;
  float* to;
  const float* key;
  const float* query;
  F32 decay;
  F32 corrections[strip_vectors];

  // Calls also(vector, entries) with the row's new entries.
  template <typename Also>
  IDATEN_INLINE void apply(size_t row, size_t parity, Reading& answer, const Also& also) const {
    const F32 key_entry = broadcast(key[row]);
    const F32 query_entry = broadcast(query[row]);
    IDATEN_UNROLL
    for (size_t vector = 0; vector < strip_vectors; ++vector) {
      const size_t offset = row * strip_columns + vector * lanes;
      const F32 entries =
          multiply_add(corrections[vector], key_entry, load<F32>(from + offset) * decay);
      store(to + offset, entries);
      answer.add(parity, vector, entries, query_entry);
      also(vector, entries);
    }
  }
};

IDATEN_INLINE Reading recall(const float* strip, const float* key, size_t rows) {
  Reading recalled;
  for_each_row(rows, [&](size_t row, size_t parity) {
    IDATEN_UNROLL
    for (size_t vector = 0; vector < strip_vectors; ++vector) {
      recalled.add(parity, vector, load<F32>(strip + row * strip_columns + vector * lanes),
                   broadcast(key[row]));
    }
  });
  return recalled;
}

// A token's correction needs the strip's product with its key, which the pass of the token before
// works out on the way. A block's last pass has no such work, and fetches the next strip instead.
[[gnu::flatten]] void run_strip(const DeltaRule& call, const Block& block, size_t first_column,
                                const float* from, float* to) {
  const size_t rows = block.rows;
  const size_t columns = smaller(strip_columns, call.columns - first_column);
  const auto lanes_in = [&](size_t vector) {
    return smaller(lanes, columns - smaller(columns, vector * lanes));
  };
  const auto* next_strip = reinterpret_cast<const std::byte*>(from + rows * strip_columns);
  Reading recalled = recall(from, block.key(0), rows);
  for (size_t token = 0; token < block.tokens; ++token, from = to) {
    const float* values = row_of(call.values, block.first + token) + first_column;
    float* out = call.out + (block.first + token) * call.out_stride + first_column;
    Update update = {from, to, block.key(token), block.query(token),
                     broadcast(block.decays[token])};
    IDATEN_UNROLL
    for (size_t vector = 0; vector < strip_vectors; ++vector) {
      const F32 value = load_floats(values + vector * lanes, lanes_in(vector));
      update.corrections[vector] =
          multiply_add(-update.decay, recalled.total(vector), value) * block.strengths[token];
    }
    Reading answer;
    recalled = {};
    if (token + 1 < block.tokens) {
      prefetch_floats(values + call.values.stride, strip_columns);
      prefetch_floats(out + call.out_stride, strip_columns);
      const float* next_key = block.key(token + 1);
      for_each_row(rows, [&](size_t row, size_t parity) {
        const F32 key_entry = broadcast(next_key[row]);
        update.apply(row, parity, answer, [&](size_t vector, F32 entries) {
          recalled.add(parity, vector, entries, key_entry);
        });
      });
    } else {
      constexpr size_t row_bytes = strip_columns * sizeof(float);
      for_each_row(rows, [&](size_t row, size_t parity) {
        prefetch<row_bytes>(next_strip + row * row_bytes);
        update.apply(row, parity, answer, [](size_t /*vector*/, F32 /*entries*/) {});
      });
    }
    IDATEN_UNROLL
    for (size_t vector = 0; vector < strip_vectors; ++vector) {
      store_floats(out + vector * lanes, answer.total(vector), lanes_in(vector));
    }
  }
}

void recur(const DeltaRule& call, std::byte* scratch) {
  Block block;
  block.rows = padded_rows(call.key_size);
  block.vectors = reinterpret_cast<float*>(scratch);
  for (block.first = 0; block.first < call.tokens; block.first += block_tokens) {
    block.tokens = smaller(block_tokens, call.tokens - block.first);
    prepare(call, block);
    const float* from = block.first == 0 ? call.from : call.to;
    for (size_t column = 0; column < call.columns; column += strip_columns) {
      run_strip(call, block, column, from + column * block.rows, call.to + column * block.rows);
    }
  }
}

void gate(const float* gates, size_t total, float* values) {
  for_each_vector(total, [&](size_t index, size_t count) {
    const F32 gate_values = load_floats(gates + index, count);
    store_floats(values + index,
                 times_sigmoid(load_floats(values + index, count) * gate_values, gate_values),
                 count);
  });
}

}  // namespace

extern const DeltaNetKernels delta_net_kernels;
constinit const DeltaNetKernels delta_net_kernels = {convolve,      strip_columns, strip_floats,
                                                     scratch_bytes, recur,         gate};

}  // namespace idaten::kernels::IDATEN_ISA
