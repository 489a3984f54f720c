#include "ir/graph.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "ir/overflow.h"
#include "ir/schema.h"

namespace idaten::ir {
namespace {

// Enough for any constant that a shape rule or a pattern looks into.
constexpr size_t small_constant = 16;

void check_operand(const Schema& schema, const InputSchema& input, const ValueInfo& value) {
  if (input.role == Role::Weight && !value.stored) {
    fail(ErrorCode::Unsupported, "{} needs its input {} to be an f32 constant", schema.name,
         input.name);
  }
  if ((input.role == Role::State) != value.is_state) {
    fail(ErrorCode::InvalidArgument, "{} needs its input {} to be a {}", schema.name, input.name,
         value.is_state ? "tensor" : "cache");
  }
}

// A block of zeros may have a scale of zero.
void check_scales(const Scaled& op, const ValueInfo& x, const ValueInfo& scales) {
  const std::shared_ptr<const Literal> literal = scales.read();
  for (const float scale : literal->view().to_vector<float>()) {
    if (!std::isfinite(scale) || (scale == 0 && op.block == 0)) {
      const std::string& name = scales.name.empty() ? x.name : scales.name;
      fail(ErrorCode::InvalidArgument, "{}{}a scale must be finite and not zero, but is {}", name,
           name.empty() ? "" : ": ", scale);
    }
  }
}

const Scaled* as_scaled(const Operator& op) {
  const Scaled* scaled = std::get_if<Quantise>(&op);
  return scaled != nullptr ? scaled : std::get_if<Dequantise>(&op);
}

}  // namespace

std::shared_ptr<const Literal> ValueInfo::read() const {
  if (literal) {
    return literal;
  }
  auto decoded = std::make_shared<Literal>(type);
  if (!decoded->bytes.empty()) {
    quant::convert(*stored, quant::Format::F32).read_rows(0, stored->rows(), decoded->bytes.data());
  }
  return decoded;
}

ValueId Graph::add_value(ValueInfo info) {
  shards_ = info.shard == unsharded ? shards_ : std::max(shards_, info.shard + 1);
  source_files_.clear();
  values_.push_back(std::move(info));
  return values_.size() - 1;
}

ValueId Graph::add_input(std::string name, const TensorType& type) {
  check_extents(type);
  return inputs_.emplace_back(add_value({type, std::move(name)}));
}

ValueId Graph::add_constant(std::string name, quant::StoredTensor tensor, Shard shard) {
  const TensorType type = {DType::F32, tensor.shape};
  ValueInfo info = {type, std::move(name), std::move(tensor)};
  info.shard = shard;
  if (type.shape.elements() <= small_constant) {
    info.literal = info.read();
  }
  return add_value(std::move(info));
}

ValueId Graph::add_constant(std::string name, Literal literal) {
  const TensorType type = literal.type;
  if (type.dtype == DType::F32) {
    return add_constant(std::move(name), quant::from_bytes(quant::Format::F32, type.shape,
                                                           std::move(literal.bytes)));
  }
  return add_value({type, std::move(name), {}, std::make_shared<Literal>(std::move(literal))});
}

ValueId Graph::add_constant(const ValueInfo& constant) {
  return add_value(constant);
}

Shard Graph::shard_of_result(const Node& node, size_t result) const {
  if (std::holds_alternative<Scatter>(node.op) || std::holds_alternative<GatherSum>(node.op) ||
      std::holds_alternative<GatherExperts>(node.op)) {
    return result;
  }
  if (const auto* gather = std::get_if<GatherColumns>(&node.op)) {
    return gather->shards != 0 ? result : unsharded;
  }
  if (std::holds_alternative<AllGather>(node.op)) {
    return 0;
  }
  std::optional<Shard> shard;
  for (const ValueId id : node.inputs) {
    // Any shard may read a constant that belongs to none, such as a Slice's bounds.
    if (id == absent || (values_[id].is_constant() && values_[id].shard == unsharded)) {
      continue;
    }
    if (shard.value_or(values_[id].shard) != values_[id].shard) {
      fail(ErrorCode::InvalidArgument, "{} needs its inputs to be in one shard",
           schema_of(node.op).name);
    }
    shard = values_[id].shard;
  }
  return shard.value_or(unsharded);
}

const Node& Graph::add_node(const Operator& op, std::vector<ValueId> inputs, std::string name) {
  const Schema& schema = schema_of(op);
  if (inputs.size() > schema.inputs.size() && !schema.variadic) {
    fail(ErrorCode::InvalidArgument, "{} takes {} inputs, not {}", schema.name,
         schema.inputs.size(), inputs.size());
  }
  inputs.resize(std::max(inputs.size(), schema.inputs.size() - (schema.variadic ? 1 : 0)), absent);
  std::vector<Operand> operands(inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    const InputSchema& input = schema.input(index);
    if (inputs[index] == absent && input.optional) {
      continue;
    }
    if (inputs[index] >= values_.size()) {
      fail(ErrorCode::InvalidArgument, "{} needs its input {}", schema.name, input.name);
    }
    const ValueInfo& value = values_[inputs[index]];
    check_operand(schema, input, value);
    operands[index] = {&value.type, value.literal.get()};
  }
  if (const Scaled* scaled = as_scaled(op);
      scaled != nullptr && values_[inputs[Scaled::Scale]].is_constant()) {
    check_scales(*scaled, values_[inputs[Scaled::X]], values_[inputs[Scaled::Scale]]);
  }
  Node node = {op, std::move(inputs), {}, std::move(name)};
  for (const TensorType& type : infer_types(op, operands)) {
    node.outputs.push_back(add_value({.type = type,
                                      .is_state = std::holds_alternative<StoreKv>(op),
                                      .shard = shard_of_result(node, node.outputs.size())}));
  }
  return nodes_.emplace_back(std::move(node));
}

void Graph::add_output(ValueId value, std::string name) {
  if (value >= values_.size() || values_[value].is_state) {
    fail(ErrorCode::InvalidArgument, "an output must be a tensor of the graph");
  }
  source_files_.clear();
  // The two lists stay in step even if an allocation fails.
  outputs_.push_back(value);
  try {
    output_names_.push_back(std::move(name));
  } catch (...) {
    outputs_.pop_back();
    throw;
  }
}

void Graph::share_literals(const std::function<void(std::shared_ptr<const Literal>&)>& share) {
  for (ValueInfo& value : values_) {
    if (value.literal) {
      share(value.literal);
    }
  }
}

void Graph::release_sources() {
  for (ValueInfo& value : values_) {
    if (value.stored) {
      value.stored->read = nullptr;
    }
  }
}

void Graph::check_input(size_t index, const TensorType& type) const {
  const ValueInfo& input = values_[inputs_.at(index)];
  if (type.dtype != input.type.dtype) {
    fail(ErrorCode::InvalidArgument, "input {} must have the type {}, not {}", input.name,
         name_of(input.type.dtype), name_of(type.dtype));
  }
  if (!type.shape.matches(input.type.shape) || !type.shape.is_fixed()) {
    fail(ErrorCode::InvalidArgument, "input {} must have the shape {}, not {}", input.name,
         input.type.shape.to_string(), type.shape.to_string());
  }
  check_extents(type);
}

}  // namespace idaten::ir
