// Graphs written as expressions.
#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace idaten::ir {

// A value of a graph that is being built. A default one stands for an absent optional input.
struct Value {
  Graph* graph = nullptr;
  ValueId id = absent;

  explicit operator bool() const { return id != absent; }
  Shape shape() const { return graph->value(id).type.shape; }
  DType dtype() const { return graph->value(id).type.dtype; }
};

Value input(Graph& graph, std::string name, DType dtype, const Shape& shape);
Value constant(Graph& graph, std::string name, quant::StoredTensor tensor);
// A vector of i64, such as axes or extents.
Value integers(Graph& graph, const std::vector<int64_t>& values);
Value scalar(Graph& graph, DType dtype, double value);

// Adds a node to the graph of its inputs, and returns its results or the first of them.
std::vector<Value> apply_all(const Operator& op, const std::vector<Value>& inputs);
Value apply(const Operator& op, std::initializer_list<Value> inputs);

// The constants of one layer. The bias is optional.
struct Parameters {
  Value weight;
  Value bias;
};

Value unary(UnaryKind kind, Value x, float alpha = 0, float beta = 0);
Value binary(BinaryKind kind, Value left, Value right);
Value operator+(Value left, Value right);
Value operator-(Value left, Value right);
Value operator*(Value left, Value right);
Value operator/(Value left, Value right);
Value silu(Value x);
Value gelu_tanh(Value x);
Value linear(Value x, const Parameters& parameters, size_t segments = 1);
Value rms_norm(Value x, const Parameters& parameters, float epsilon);
Value layer_norm(Value x, const Parameters& parameters, float epsilon);
Value embedding(Value table, Value indices);

// These see a tensor as rows along its first axis.
Value take_rows(Value x, Value indices);
Value reshape_rows(Value x, const Shape& row_shape);
// Along the last axis.
Value slice_columns(Value x, size_t first, size_t count);

}  // namespace idaten::ir
