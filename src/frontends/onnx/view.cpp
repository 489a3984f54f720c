#include "frontends/onnx/view.h"

#include <algorithm>
#include <array>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/error.h"

namespace idaten::frontends::onnx {
namespace {

Names needed_names(const NodeView& node) {
  Names names = captured_names(node);
  names.insert(names.end(), node.inputs.begin(), node.inputs.end());
  return names;
}

void append_free_names(const GraphView& graph, Names& free) {
  std::unordered_set<std::string_view> defined = {""};
  Names used;
  for (const PortView& input : graph.inputs) {
    defined.insert(input.name);
  }
  for (const ConstantView& constant : graph.constants) {
    defined.insert(constant.name);
  }
  for (const NodeView& node : graph.nodes) {
    defined.insert(node.outputs.begin(), node.outputs.end());
    std::ranges::copy(needed_names(node), std::back_inserter(used));
  }
  std::ranges::transform(graph.outputs, std::back_inserter(used), &PortView::name);
  std::ranges::copy_if(used, std::back_inserter(free),
                       [&](std::string_view name) { return !defined.contains(name); });
}

constexpr std::pair<int64_t, CodeType> narrow_types[] = {
    {21, {DType::U8, 4}}, {22, {DType::I8, 4}}, {25, {DType::U8, 2}}, {26, {DType::I8, 2}}};

const auto* find_narrow(int64_t element_type) {
  return std::ranges::find(narrow_types, element_type, &std::pair<int64_t, CodeType>::first);
}

}  // namespace

bool is_narrow(int64_t element_type) {
  return find_narrow(element_type) != std::end(narrow_types);
}

CodeType to_code_type(int64_t element_type) {
  if (is_narrow(element_type)) {
    return find_narrow(element_type)->second;
  }
  const DType dtype = to_dtype(element_type);
  return {dtype, size_of(dtype) * 8};
}

DType to_dtype(int64_t element_type) {
  using enum DType;
  constexpr auto known = std::to_array<std::optional<DType>>(
      {{}, F32, U8, I8, U16, I16, I32, I64, {}, Bool, F16, F64, U32, U64, {}, {}, BF16});
  if (element_type < 0 || element_type >= std::ssize(known) || !known[element_type]) {
    fail(ErrorCode::Unsupported, "tensors of ONNX's data type {}", element_type);
  }
  return *known[element_type];
}

Names captured_names(const NodeView& node) {
  Names names;
  for (const AttributeView& attribute : node.attributes) {
    if (const auto* graph = std::get_if<std::shared_ptr<const GraphView>>(&attribute.value)) {
      append_free_names(**graph, names);
    }
  }
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

std::vector<const NodeView*> running_order(const GraphView& graph) {
  std::unordered_map<std::string_view, size_t> producers(graph.nodes.size());
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const std::string_view name : graph.nodes[index].outputs) {
      if (!name.empty() && !producers.emplace(name, index).second) {
        fail(ErrorCode::InvalidFile, "two nodes give the value '{}'", name);
      }
    }
  }
  // Depth first, on a stack of its own: a chain may be as long as the graph.
  enum class State { New, Open, Placed };
  std::vector<State> states(graph.nodes.size());
  std::vector<size_t> stack(graph.nodes.size());
  std::ranges::generate(stack, [next = stack.size()]() mutable { return --next; });
  std::vector<const NodeView*> order;
  while (!stack.empty()) {
    const size_t index = stack.back();
    if (states[index] != State::New) {
      if (std::exchange(states[index], State::Placed) == State::Open) {
        order.push_back(&graph.nodes[index]);
      }
      stack.pop_back();
      continue;
    }
    states[index] = State::Open;
    for (const std::string_view name : needed_names(graph.nodes[index])) {
      const auto producer = producers.find(name);
      if (producer == producers.end() || states[producer->second] == State::Placed) {
        continue;
      }
      if (states[producer->second] == State::Open) {
        fail(ErrorCode::InvalidFile, "the graph has a cycle through the value '{}'", name);
      }
      stack.push_back(producer->second);
    }
  }
  return order;
}

}  // namespace idaten::frontends::onnx
