#include "frontends/aten/scope.h"

#include <algorithm>
#include <utility>

#include "frontends/aten/node.h"
#include "frontends/packed_codes.h"

namespace idaten::frontends::aten {
namespace {

bool decodes_constant(const GraphView& graph, const NodeView& node) {
  return is_dequantisation(node) && std::ranges::all_of(operands_of(node), [&](size_t tensor) {
           return graph.tensors[tensor].data.has_value();
         });
}

}  // namespace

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

void Scope::add_input(const Port& port) {
  const TensorView& view = graph.tensors[port.tensor];
  ir::TensorType type = {dtype_of(view), view.shape};
  std::vector<size_t> places(port.order.size());
  for (size_t place = 0; place < places.size(); ++place) {
    type.shape[place] = view.shape[port.order[place]];
    places[port.order[place]] = place;
  }
  const Value x = builder.input(view.name, type);
  values_[port.tensor] = std::ranges::is_sorted(places) ? x : transpose(x, places);
}

void Scope::add_output(const Port& port) {
  const Value y = value(port.tensor);
  builder.graph.add_output((std::ranges::is_sorted(port.order) ? y : transpose(y, port.order)).id,
                           graph.tensors[port.tensor].name);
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
