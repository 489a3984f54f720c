#include "ir/builder.h"

#include "base/error.h"
#include "ir/schema.h"

namespace idaten::ir {

Value input(Graph& graph, std::string name, DType dtype, const Shape& shape) {
  return {&graph, graph.add_input(std::move(name), {dtype, shape})};
}

Value constant(Graph& graph, std::string name, quant::StoredTensor tensor) {
  return {&graph, graph.add_constant(std::move(name), std::move(tensor))};
}

Value apply(const Operator& op, std::initializer_list<Value> inputs) {
  const Schema& schema = schema_of(op);
  Graph* graph = inputs.size() == 0 ? nullptr : inputs.begin()->graph;
  if (graph == nullptr) {
    fail(ErrorCode::InvalidArgument, "{} needs its input {}", schema.name, schema.inputs[0].name);
  }
  std::vector<ValueId> ids;
  for (const Value value : inputs) {
    if (value && value.graph != graph) {
      fail(ErrorCode::InvalidArgument, "{} needs its inputs to be of one graph", schema.name);
    }
    ids.push_back(value.id);
  }
  return {graph, graph->add_node(op, std::move(ids))};
}

Value operator+(Value left, Value right) {
  return apply(Binary{BinaryFunction::Add}, {left, right});
}

Value operator*(Value left, Value right) {
  return apply(Binary{BinaryFunction::Multiply}, {left, right});
}

Value silu(Value x) {
  return apply(Unary{UnaryFunction::Silu}, {x});
}

Value gelu_tanh(Value x) {
  return apply(Unary{UnaryFunction::GeluTanh}, {x});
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
  return apply(TakeRows{}, {x, indices});
}

Value reshape_rows(Value x, const Shape& row_shape) {
  return apply(ReshapeRows{row_shape}, {x});
}

Value slice_columns(Value x, size_t first, size_t count) {
  return apply(SliceColumns{first, count}, {x});
}

}  // namespace idaten::ir
