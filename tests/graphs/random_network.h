// Seeded graphs over the general operators, whose inputs meet in every layout that views can make.
#pragma once

#include <string>
#include <vector>

#include "support/graphs.h"

namespace idaten::testing {

// One with fewer steps is the start of one with more, so a failure can be cut down.
class RandomNetwork : public Sketch {
 public:
  RandomNetwork(uint32_t seed, size_t steps);

 private:
  using Value = ir::Value;

  int64_t any_axis(Value x) { return random.below(x.shape().rank()); }
  // -1 if every axis is dynamic.
  int64_t fixed_axis(Value x);
  Value operand();
  Value operand_like(const Shape& shape);
  Value broadcast_operand(const Shape& shape);
  Value weight(const Shape& shape, size_t depth);
  Value indices(const Shape& shape, size_t bound);
  ir::Window any_window(Value x);

  // Each returns nothing if it does not suit x.
  Value function(Value x);
  Value arithmetic(Value x);
  Value choice(Value x);
  Value transposition(Value x);
  Value reshaping(Value x);
  Value slicing(Value x);
  Value concatenation(Value x);
  Value padding(Value x);
  Value indexing(Value x);
  Value reduction(Value x);
  Value normalisation(Value x);
  Value product(Value x);
  Value attention(Value x);
  Value convolution(Value x);
  Value mobile_block(Value x);
  Value pooling(Value x);
  Value resizing(Value x);
  Value with_epilogue(Value y, size_t channel_axis);

  std::vector<Value> values_;
};

// A line for each node, with the types of its inputs and results.
std::string describe(const ir::Graph& graph);

}  // namespace idaten::testing
