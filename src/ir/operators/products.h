// Operators that are made of matrix products.
#pragma once

#include <cstddef>
#include <vector>

#include "base/functions.h"

namespace idaten::ir {

// y = epilogue(x weight^T + bias), for f32 x [..., depth] and a constant weight [columns, depth] in
// any stored format. The constant bias and the residual, which has y's shape, are optional.
struct Linear {
  enum Input { X, Weight, Bias, Residual };
  // The depth is summed in this many segments, in the order of ir/segments.h, so that the result is
  // the same when shards compute them.
  size_t segments = 1;
  Epilogue epilogue;
  // The activation of the first half of the columns multiplies the second half.
  bool gated = false;
};

// NumPy's matmul.
struct MatMul {
  enum Input { Left, Right };
};

// softmax(scale queries keys + mask) values, for queries [..., rows, depth], keys
// [..., depth, positions] and values [..., positions, width]. Leading axes broadcast, as does the
// optional mask.
struct DotProductAttention {
  enum Input { Queries, Keys, Values, Mask };
  float scale = 1;
};

// An encoder's attention over a flat batch: each token sees all of its own text, and nothing else.
// Queries, keys and values are [tokens, heads, head_size]. Text i is the tokens from offsets[i] to
// offsets[i + 1], and the offsets, which are i32, rise from 0 to the number of tokens.
struct TextAttention {
  enum Input { Queries, Keys, Values, Offsets };
  float scale;
  size_t longest;  // The most tokens that a text may have, which bounds the scratch memory.
};

enum class Cell { Plain, Gru, Lstm };
enum class Direction { Forward, Backward, Both };

// ONNX's RNN, GRU and LSTM, with time as the first axis. Inputs after the second weight are
// optional. It gives every step's state, the last one, and for an LSTM the last cell state.
struct Recurrent {
  enum Input { X, InputWeights, StateWeights, Bias, Lengths, State, CellState, Peepholes };
  Cell cell;
  Direction direction = Direction::Forward;
  std::vector<UnaryFunction> activations;  // One, two or three for each direction.
  float clip = __builtin_inff();
  bool linear_before_reset = false;
  bool couples_input_and_forget = false;
};

}  // namespace idaten::ir
