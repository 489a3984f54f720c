// Graphs written as expressions.
#pragma once

#include <string>

#include "ir/graph.h"

namespace idaten::ir {

// A value of a graph that is being built. A default one stands for an absent optional input.
struct Value {
  Graph* graph = nullptr;
  ValueId id = absent;

  explicit operator bool() const { return id != absent; }
  Shape shape() const { return graph->value(id).type.shape; }
};

Value input(Graph& graph, std::string name, DType dtype, const Shape& shape);
Value constant(Graph& graph, std::string name, quant::StoredTensor tensor);
// Adds a node to the graph of the first input.
Value apply(const Operator& op, std::initializer_list<Value> inputs);

// The constants of one layer. The bias is optional.
struct Parameters {
  Value weight;
  Value bias;
};

Value operator+(Value left, Value right);
Value operator*(Value left, Value right);
Value silu(Value x);
Value gelu_tanh(Value x);
Value linear(Value x, const Parameters& parameters, size_t segments = 1);
Value rms_norm(Value x, const Parameters& parameters, float epsilon);
Value layer_norm(Value x, const Parameters& parameters, float epsilon);
Value embedding(Value table, Value indices);
Value take_rows(Value x, Value indices);
Value reshape_rows(Value x, const Shape& row_shape);
Value slice_columns(Value x, size_t first, size_t count);

}  // namespace idaten::ir
