#include "frontends/onnx/node.h"

namespace idaten::frontends::onnx {

Value Constants::add(Builder& builder, const ConstantView& view) {
  const Value value = {&builder, view.add_to(builder.graph)};
  if (is_narrow(view.element_type)) {
    narrow_.emplace(value.info().literal, to_code_type(view.element_type));
  }
  return value;
}

CodeType Constants::type_of(Value value) const {
  const auto found = narrow_.find(value.info().literal);
  return found != narrow_.end() ? found->second
                                : CodeType{value.dtype(), size_of(value.dtype()) * 8};
}

Value Node::input(size_t index) const {
  if (!optional_input(index)) {
    fail(ErrorCode::InvalidFile, "input {} is missing", index);
  }
  return inputs[index];
}

Values Node::inputs_from(size_t first) const {
  Values values;
  for (size_t index = first; index < inputs.size(); ++index) {
    values.push_back(input(index));
  }
  return values;
}

Value Node::list_input(size_t index, std::string_view attribute) const {
  const List* values = find<List>(attribute);
  return values != nullptr ? builder.integers(*values) : optional_input(index);
}

int64_t Node::integer(std::string_view name, int64_t otherwise) const {
  const auto* value = find<int64_t>(name);
  return value != nullptr ? *value : otherwise;
}

int64_t Node::count(std::string_view name, std::optional<int64_t> otherwise) const {
  const int64_t value = otherwise ? integer(name, *otherwise) : required<int64_t>(name);
  if (value < 1 || value > INT32_MAX) {
    reject(name, formatted("is {}, which is no possible count", value));
  }
  return value;
}

float Node::real(std::string_view name, float otherwise) const {
  const auto* value = find<float>(name);
  return value != nullptr ? *value : otherwise;
}

std::string_view Node::text(std::string_view name, std::string_view otherwise) const {
  const auto* value = find<std::string_view>(name);
  return value != nullptr ? *value : otherwise;
}

List Node::list(std::string_view name, const List& otherwise) const {
  const auto* value = find<List>(name);
  return value != nullptr ? *value : otherwise;
}

DType Node::dtype(std::string_view name, DType otherwise) const {
  const int64_t element_type = integer(name, 0);
  return element_type != 0 ? to_dtype(element_type) : otherwise;
}

void Node::ignore(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names) {
    look_up(name);
  }
}

void Node::check_all_read() const {
  for (size_t index = 0; index < read_.size(); ++index) {
    if (!read_[index]) {
      fail(ErrorCode::Unsupported, "the attribute {}", view_.attributes[index].name);
    }
  }
}

Results Node::map_as(std::string_view type, Values operands, std::optional<int64_t> version) const {
  Node inner = *this;
  inner.inputs = std::move(operands);
  inner.opset = version.value_or(opset);
  Results results = find_mapping({.type = type})->map(inner);
  read_ = inner.read_;
  return results;
}

const AttributeView* Node::look_up(std::string_view name) const {
  for (size_t index = 0; index < read_.size(); ++index) {
    if (view_.attributes[index].name == name) {
      read_[index] = true;
      return &view_.attributes[index];
    }
  }
  return nullptr;
}

void Node::reject(std::string_view name, std::string_view reason) {
  fail(ErrorCode::InvalidFile, "the attribute {} {}", name, reason);
}

void Node::refuse_value(std::string_view name, std::string_view value) {
  fail(ErrorCode::Unsupported, "{} = '{}'", name, value);
}

Value around_axis(Value x, Value axis) {
  const Value place = reshape(cast(axis, DType::I64), {1});
  const Value all = extents(x);
  return reshape(x, {product(slice(all, 0, 0, place)), gather(all, place),
                     product(slice(slice(all, 0, place, to_end), 0, 1, to_end))});
}

const Mapping* find_mapping(const NodeView& node) {
  static const auto by_name = [] {
    std::map<std::pair<std::string_view, std::string_view>, const Mapping*> table;
    const auto add = [&](std::string_view domain,
                         std::initializer_list<std::span<const Mapping>> families) {
      for (const std::span<const Mapping> family : families) {
        for (const Mapping& mapping : family) {
          table[{domain, mapping.type}] = &mapping;
        }
      }
    };
    add("", {control_mappings, detection_mappings, elementwise_mappings, image_mappings,
             indexing_mappings, normalization_mappings, product_mappings, reduction_mappings,
             shape_mappings, attention_mappings, loss_mappings, quantization_mappings,
             recurrent_mappings, signal_mappings, linear_attention_mappings, packing_mappings,
             patch_mappings});
    add("ai.onnx.preview", {preview_attention_mappings});
    add("com.microsoft", {microsoft_attention_mappings, microsoft_block_mappings,
                          microsoft_fused_mappings, microsoft_quantization_mappings});
    return table;
  }();
  const auto found = by_name.find({node.domain, node.type});
  return found != by_name.end() ? found->second : nullptr;
}

}  // namespace idaten::frontends::onnx
