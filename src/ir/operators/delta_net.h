// The recurrent operators of a gated delta-net layer. Their state is as ir/operators/state.h says.
#pragma once

#include <cstddef>

namespace idaten::ir {

// y[t] = silu(sum over i of weights[i] * x[t + 1 + i - taps]), for x [tokens, channels] and weights
// [taps, channels]. The state is the last taps - 1 rows of x.
struct CausalConvolution {
  enum Input { X, Weights, Stretches };
  static constexpr size_t most_taps = 8;
};

// The gated delta rule. Each value head's state is a matrix S [key_size, value_size], and a token
// with a query q and a key k, both scaled to unit length, and a value v does this:
//
//   S *= exp(rate * softplus(step + bias))
//   S += k (v - S^T k)^T * sigmoid(strength)
//   y = rms_norm(S^T q / sqrt(key_size)) * scale * silu(gate)
//
// The heads come in groups that share nothing, so shards can have whole groups. Within a group,
// value head i has query and key i % key_heads.
struct DeltaRule {
  enum Input {
    X,          // [tokens, groups * group_width()]: each group's queries, keys and values.
    Steps,      // [tokens, heads], counting value heads.
    Strengths,  // [tokens, heads]
    Gates,      // [tokens, heads * value_size], like the result.
    Decays,     // [2, heads]: the rates, then the biases.
    Scale,      // [value_size]
    Stretches,
  };
  // Added to the square of a query's or a key's length.
  static constexpr float length_epsilon = 1e-6F;

  size_t key_heads;    // Of a group.
  size_t value_heads;  // Likewise.
  size_t key_size;
  size_t value_size;
  float epsilon;  // Of the norm.

  size_t group_width() const { return 2 * key_heads * key_size + value_heads * value_size; }
  // The columns of x at which a value head's operands start.
  size_t query_column(size_t head) const {
    return head / value_heads * group_width() + head % key_heads * key_size;
  }
  size_t key_column(size_t head) const { return query_column(head) + key_heads * key_size; }
  size_t value_column(size_t head) const {
    return (head / value_heads + 1) * 2 * key_heads * key_size + head * value_size;
  }
};

}  // namespace idaten::ir
