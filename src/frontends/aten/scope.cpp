#include "frontends/aten/scope.h"

#include <algorithm>
#include <utility>

#include "frontends/aten/node.h"
#include "frontends/packed_codes.h"

namespace idaten::frontends::aten {
namespace {

bool decodes_constant(const GraphView& graph, const NodeView& node) {
  const auto is_constant = [&](const Element& element) {
    const auto* reference = std::get_if<Reference>(&element);
    return reference == nullptr || graph.tensors[reference->tensor].data;
  };
  return is_dequantisation(node) && std::ranges::all_of(node.arguments, [&](const Argument& each) {
           return std::ranges::all_of(each.elements, is_constant);
         });
}

}  // namespace

DType dtype_of(const TensorView& tensor) {
  using enum DType;
  constexpr std::pair<std::string_view, DType> names[] = {
      {"float32", F32}, {"float16", F16}, {"bfloat16", BF16}, {"float64", F64}, {"int8", I8},
      {"int16", I16},   {"int32", I32},   {"int64", I64},     {"uint8", U8},    {"uint16", U16},
      {"uint32", U32},  {"uint64", U64},  {"bool", Bool}};
  refuse_if(!tensor.shape.is_ranked(), formatted("a tensor of over {} axes", Shape::max_rank));
  for (const auto& [name, dtype] : names) {
    if (name == tensor.type) {
      return dtype;
    }
  }
  fail(ErrorCode::Unsupported, "a value of type {}", tensor.type);
}

std::string_view checked_data(const TensorView& tensor) {
  const ir::TensorType type = {dtype_of(tensor), tensor.shape};
  const bool can_share_bytes = (tensor.bits == 2 || tensor.bits == 4) && type.dtype == DType::I8 &&
                               type.shape.rank() == 2 && type.shape[1] % (8 / tensor.bits) == 0;
  if (!type.shape.is_fixed() || (tensor.bits != 8 && !can_share_bytes) ||
      tensor.data->size() != type.bytes() / (8 / tensor.bits)) {
    fail(ErrorCode::InvalidFile, "constant '{}' has {} bytes, which do not fit {} {}", tensor.name,
         tensor.data->size(), tensor.type, type.shape.to_string());
  }
  return *tensor.data;
}

void Scope::declare(size_t tensor) {
  if (!values_.contains(tensor)) {
    const TensorView& view = graph.tensors[tensor];
    values_[tensor] = builder.input(view.name, {dtype_of(view), view.shape});
  }
}

void Scope::add(const NodeView& node) {
  if (!decodes_constant(graph, node)) {
    map(node);
  }
  for (const std::optional<size_t> output : node.outputs) {
    if (output) {
      require(!graph.tensors[*output].data && producers_.emplace(*output, &node).second,
              "results of its own");
    }
  }
}

Value Scope::value(size_t tensor) {
  if (!values_.contains(tensor)) {
    const TensorView& view = graph.tensors[tensor];
    if (view.data) {
      values_[tensor] = constant(view);
    } else if (const NodeView* put_off = producer(tensor)) {
      map(*put_off);
    } else {
      fail(ErrorCode::InvalidFile, "nothing gives tensor '{}' before it is used", view.name);
    }
  }
  return values_.at(tensor);
}

const NodeView* Scope::producer(size_t tensor) const {
  const auto found = producers_.find(tensor);
  return found != producers_.end() ? found->second : nullptr;
}

void Scope::map(const NodeView& node) {
  const Mapper mapper = find_mapper(node.type);
  refuse_if(mapper == nullptr, "Idaten has no such operator");
  std::string reader_name = std::exchange(builder.node_name, node.name);
  const Results results = mapper({node, *this});
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    if (!node.outputs[index]) {
      continue;
    }
    refuse_if(index >= results.size(), formatted("a use of result {}", index));
    const TensorView& declared = graph.tensors[*node.outputs[index]];
    const Value result = cast(results[index], dtype_of(declared));
    if (!result.shape().matches(declared.shape)) {
      fail(ErrorCode::Unsupported, "a result of shape {}, where Idaten's has {}",
           declared.shape.to_string(), result.shape().to_string());
    }
    values_[*node.outputs[index]] = result;
  }
  builder.node_name = std::move(reader_name);
}

Value Scope::constant(const TensorView& tensor) {
  const std::string_view data = checked_data(tensor);
  const ir::TensorType type = {dtype_of(tensor), tensor.shape};
  if (type.dtype == DType::F32) {
    const auto stored = graph.bytes.stored(quant::Format::F32, type.shape, data);
    return {&builder, builder.graph.add_constant(tensor.name, stored)};
  }
  ir::Literal literal = tensor.bits == 8
                            ? ir::Literal(ir::TensorView::of(type, data.data()))
                            : unpack_codes(std::as_bytes(std::span(data)), tensor.bits, type);
  return {&builder, builder.graph.add_constant(tensor.name, std::move(literal))};
}

}  // namespace idaten::frontends::aten
