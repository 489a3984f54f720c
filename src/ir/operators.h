// The operators and their attributes. Shape rules are in schema.cpp; the reference evaluator
// defines the arithmetic. A tensor's rows are the entries of its first axis.
#pragma once

#include <cstddef>
#include <optional>
#include <variant>

#include "base/shape.h"

namespace idaten::ir {

enum class UnaryFunction { Silu, GeluTanh };

struct Unary {
  enum Input { X };
  UnaryFunction function;
};

enum class BinaryFunction { Add, Multiply };

// Of two tensors of one shape.
struct Binary {
  enum Input { Left, Right };
  BinaryFunction function;
};

// y = activation(x weight^T + bias) + residual, for x [rows, depth] and a constant weight
// [columns, depth]. If gated, the activation of the first half of the columns multiplies the second
// half. Bias and residual are optional.
struct Linear {
  enum Input { X, Weight, Bias, Residual };
  // The depth is summed in this many parts and the parts in a fixed order, so that the result is
  // the same when the parts are computed on different nodes.
  size_t segments = 1;
  std::optional<UnaryFunction> activation;
  bool gated = false;
};

// Row i of the result is row indices[i] of a constant matrix in any stored format.
struct Embedding {
  enum Input { Table, Indices };
};

// Row i of the result is row indices[i] of x.
struct TakeRows {
  enum Input { X, Indices };
};

// Over the last axis: layer norm if centred, else RMS norm. The bias is optional.
struct Norm {
  enum Input { X, Scale, Bias };
  bool centred;
  float epsilon;
};

// The factors of a rotary embedding, [tokens, 2, head_size]: cosines, then signed sines, times
// `magnitude`. Every layer shares them.
struct RotaryTable {
  enum Input { Positions, Frequencies };
  bool interleaved;  // Whether element 2i turns with 2i + 1, or element i with i + head_size / 2.
  float magnitude;
};

// y = x * cosines + partner(x) * sines, for x [tokens, heads, head_size].
struct Rope {
  enum Input { X, Table };
  bool interleaved;
};

inline constexpr size_t page_positions = 64;

// Writes keys and values [tokens, kv_heads, head_size] into paged state, as f16. Token i goes to
// position positions[i] of the sequence whose pages are row sequences[i] of the page table. The
// result, [kv_heads, head_size], takes no memory: it names the cache and orders its readers.
struct StoreKv {
  enum Input { Keys, Values, Positions, Sequences, PageTable };
};

// Causal attention of queries [tokens, heads, head_size] over their sequences' cached positions.
// Consecutive heads share a KV head.
struct Attention {
  enum Input { Queries, Cache, Positions, Sequences, PageTable };
  float scale;
  size_t window = 0;  // How many positions a token sees, its own included; 0 for all.
};

// Gives each row another shape.
struct ReshapeRows {
  enum Input { X };
  Shape row_shape;
};

// Some columns of a matrix.
struct SliceColumns {
  enum Input { X };
  size_t first;
  size_t count;
};

using Operator = std::variant<Unary, Binary, Linear, Embedding, TakeRows, Norm, RotaryTable, Rope,
                              StoreKv, Attention, ReshapeRows, SliceColumns>;

}  // namespace idaten::ir
