#include "ir/builder.h"

#include <algorithm>

#include "base/error.h"
#include "ir/schema.h"

namespace idaten::ir {

Value input(Graph& graph, std::string name, DType dtype, const Shape& shape) {
  return {&graph, graph.add_input(std::move(name), {dtype, shape})};
}

Value constant(Graph& graph, std::string name, quant::StoredTensor tensor) {
  return {&graph, graph.add_constant(std::move(name), std::move(tensor))};
}

Value integers(Graph& graph, const std::vector<int64_t>& values) {
  return {&graph, graph.add_constant(
                      {}, Literal(TensorView::of({DType::I64, {values.size()}}, values.data())))};
}

Value scalar(Graph& graph, DType dtype, double value) {
  Literal literal(TensorType{dtype, {}});
  literal.view().set(0, value);
  return {&graph, graph.add_constant({}, std::move(literal))};
}

std::vector<Value> apply_all(const Operator& op, const std::vector<Value>& inputs) {
  const auto present = std::ranges::find_if(inputs, [](Value input) { return input.id != absent; });
  if (present == inputs.end()) {
    fail(ErrorCode::InvalidArgument, "an operator needs at least one input");
  }
  std::vector<ValueId> ids;
  for (const Value value : inputs) {
    if (value && value.graph != present->graph) {
      fail(ErrorCode::InvalidArgument, "{} needs its inputs to be of one graph",
           schema_of(op).name);
    }
    ids.push_back(value.id);
  }
  std::vector<Value> results;
  for (const ValueId id : present->graph->add_node(op, std::move(ids)).outputs) {
    results.push_back({present->graph, id});
  }
  return results;
}

Value apply(const Operator& op, std::initializer_list<Value> inputs) {
  return apply_all(op, inputs).front();
}

Value unary(UnaryKind kind, Value x, float alpha, float beta) {
  return apply(Unary{{kind, alpha, beta}}, {x});
}

Value binary(BinaryKind kind, Value left, Value right) {
  return apply(Binary{kind}, {left, right});
}

Value operator+(Value left, Value right) {
  return binary(BinaryKind::Add, left, right);
}

Value operator-(Value left, Value right) {
  return binary(BinaryKind::Subtract, left, right);
}

Value operator*(Value left, Value right) {
  return binary(BinaryKind::Multiply, left, right);
}

Value operator/(Value left, Value right) {
  return binary(BinaryKind::Divide, left, right);
}

Value silu(Value x) {
  return unary(UnaryKind::Silu, x);
}

Value gelu_tanh(Value x) {
  return unary(UnaryKind::GeluTanh, x);
}

Value linear(Value x, const Parameters& parameters, size_t segments) {
  return apply(Linear{.segments = segments}, {x, parameters.weight, parameters.bias});
}

Value rms_norm(Value x, const Parameters& parameters, float epsilon) {
  return apply(Norm{.centred = false, .epsilon = epsilon}, {x, parameters.weight, parameters.bias});
}

Value layer_norm(Value x, const Parameters& parameters, float epsilon) {
  return apply(Norm{.centred = true, .epsilon = epsilon}, {x, parameters.weight, parameters.bias});
}

Value embedding(Value table, Value indices) {
  return apply(Embedding{}, {table, indices});
}

Value take_rows(Value x, Value indices) {
  return apply(Gather{0}, {x, indices});
}

Value reshape_rows(Value x, const Shape& row_shape) {
  std::vector<int64_t> extents = {0};
  for (const size_t extent : row_shape) {
    extents.push_back(extent == dynamic ? -1 : static_cast<int64_t>(extent));
  }
  return apply(Reshape{}, {x, integers(*x.graph, extents)});
}

Value slice_columns(Value x, size_t first, size_t count) {
  const auto list = [&](size_t value) { return integers(*x.graph, {static_cast<int64_t>(value)}); };
  return apply(Slice{}, {x, list(first), list(first + count), integers(*x.graph, {-1})});
}

}  // namespace idaten::ir
