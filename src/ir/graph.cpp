#include "ir/graph.h"

#include <algorithm>

#include "base/error.h"
#include "ir/schema.h"

namespace idaten::ir {

ValueId Graph::add_value(ValueInfo info) {
  values_.push_back(std::move(info));
  return values_.size() - 1;
}

ValueId Graph::add_input(std::string name, const TensorType& type) {
  return inputs_.emplace_back(add_value({type, std::move(name)}));
}

ValueId Graph::add_constant(std::string name, quant::StoredTensor tensor) {
  const TensorType type = {DType::F32, tensor.shape};
  return add_value({type, std::move(name), std::move(tensor)});
}

ValueId Graph::add_node(const Operator& op, std::vector<ValueId> inputs) {
  const Schema& schema = schema_of(op);
  if (inputs.size() > schema.inputs.size()) {
    fail(ErrorCode::InvalidArgument, "{} takes {} inputs, not {}", schema.name,
         schema.inputs.size(), inputs.size());
  }
  inputs.resize(schema.inputs.size(), absent);
  InputTypes types{};
  for (size_t index = 0; index < inputs.size(); ++index) {
    const InputSchema& input = schema.inputs[index];
    if (inputs[index] == absent && input.optional) {
      continue;
    }
    if (inputs[index] >= values_.size()) {
      fail(ErrorCode::InvalidArgument, "{} needs its input {}", schema.name, input.name);
    }
    const ValueInfo& info = values_[inputs[index]];
    if (input.dtype && info.type.dtype != *input.dtype) {
      fail(ErrorCode::InvalidArgument, "{} needs its input {} to be {}, not {}", schema.name,
           input.name, name_of(*input.dtype), name_of(info.type.dtype));
    }
    if ((input.role == Role::Weight || input.role == Role::Parameter) && !info.constant) {
      fail(ErrorCode::Unsupported, "{} needs its input {} to be constant", schema.name, input.name);
    }
    if ((input.role == Role::State) != info.is_state) {
      fail(ErrorCode::InvalidArgument, "{} needs its input {} to be a {}", schema.name, input.name,
           info.is_state ? "tensor" : "cache");
    }
    types[index] = &info.type;
  }
  const ValueId output =
      add_value({.type = infer_type(op, types), .is_state = std::holds_alternative<StoreKv>(op)});
  nodes_.push_back({op, std::move(inputs), output});
  return output;
}

void Graph::add_output(ValueId value) {
  if (std::ranges::count(nodes_, value, &Node::output) == 0 ||
      std::ranges::count(outputs_, value) != 0 || values_[value].is_state) {
    fail(ErrorCode::InvalidArgument,
         "an output must be a tensor that a node computes, listed once");
  }
  outputs_.push_back(value);
}

std::vector<TensorType> Graph::infer_types(const std::vector<Shape>& input_shapes) const {
  if (input_shapes.size() != inputs_.size()) {
    fail(ErrorCode::InvalidArgument, "the graph has {} inputs, not {}", inputs_.size(),
         input_shapes.size());
  }
  std::vector<TensorType> types(values_.size());
  std::ranges::transform(values_, types.begin(), &ValueInfo::type);
  for (size_t index = 0; index < inputs_.size(); ++index) {
    const ValueInfo& input = values_[inputs_[index]];
    const Shape& shape = input_shapes[index];
    if (!shape.matches(input.type.shape) || shape.elements() == dynamic) {
      fail(ErrorCode::InvalidArgument, "input {} must have the shape {}, not {}", input.name,
           input.type.shape.to_string(), shape.to_string());
    }
    types[inputs_[index]].shape = shape;
  }
  for (const Node& node : nodes_) {
    InputTypes inputs{};
    std::ranges::transform(node.inputs, inputs.begin(),
                           [&](ValueId id) { return id == absent ? nullptr : &types[id]; });
    types[node.output] = infer_type(node.op, inputs);
  }
  return types;
}

}  // namespace idaten::ir
