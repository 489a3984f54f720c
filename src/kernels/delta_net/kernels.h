// The kernels of a gated delta-net layer, as ir/operators/delta_net.h defines it.
// Kernel objects include this header, so it defines no functions.
//
// A call takes consecutive tokens of one sequence, and its state from `from` to `to`, which may be
// the same. Each token gets the same arithmetic however the tokens are divided among calls.
#pragma once

#include <cstddef>

#include "kernels/kernel_set.h"

namespace idaten::kernels {

inline constexpr size_t most_causal_taps = 8;

struct CausalConvolution {
  MatrixView in;       // [tokens][channels]
  MatrixView weights;  // [taps][channels]
  const float* from;   // [taps - 1][channels]
  float* to;
  float* out;
  size_t out_stride;
  size_t tokens;
  size_t channels;
  size_t taps;
};

// Some columns of one value head. Each column of the state evolves by itself, so it is kept in
// strips that fit the L1 cache, and a call takes whole strips, of which the last may be partly
// used.
struct DeltaRule {
  MatrixView queries;    // [tokens][key_size]
  MatrixView keys;       // Likewise.
  MatrixView values;     // [tokens][columns]
  MatrixView steps;      // [tokens][1]
  MatrixView strengths;  // Likewise.
  float rate;
  float bias;
  float length_epsilon;
  const float* from;
  float* to;
  float* out;  // [tokens][columns], before the norm and the gate.
  size_t out_stride;
  size_t tokens;
  size_t key_size;
  size_t columns;
};

struct DeltaNetKernels {
  void (*convolve)(const CausalConvolution& convolution);
  size_t strip_columns;
  size_t (*strip_floats)(size_t key_size);
  size_t (*scratch_bytes)(size_t key_size);
  void (*recur)(const DeltaRule& rule, std::byte* scratch);
  // values *= silu(gates)
  void (*gate)(const float* gates, size_t count, float* values);
};

}  // namespace idaten::kernels
