#include "frontends/shape_arithmetic.h"

#include <algorithm>
#include <utility>

#include "ir/views.h"

namespace idaten::frontends {
namespace {

using Element = ShapeArithmetic::Element;
using Elements = ShapeArithmetic::Elements;

// The longest list of this kind is a padding's, with two amounts for each axis.
constexpr size_t most_elements = 2 * Shape::max_rank;

bool is_followed(const ir::TensorType& type) {
  return (type.dtype == DType::I64 || type.dtype == DType::I32 || type.dtype == DType::Bool) &&
         type.shape.rank() <= 1 && type.shape.elements() <= most_elements;
}

Element combine(BinaryKind kind, const Element& left, const Element& right) {
  // Small enough that nothing below overflows.
  const auto is_small = [](const Element& x) {
    return x.number > INT32_MIN && x.number <= INT32_MAX;
  };
  if (!is_small(left) || !is_small(right)) {
    return {};
  }
  const int64_t a = *left.number;
  const int64_t b = *right.number;
  switch (kind) {
    case BinaryKind::Add:
      return {a + b};
    case BinaryKind::Subtract:
      return {a - b};
    case BinaryKind::Multiply:
      return {a * b};
    case BinaryKind::Divide:
      return {b == 0 ? 0 : a / b};
    case BinaryKind::Equal:
      return {a == b};
    case BinaryKind::Less:
      return {a < b};
    default:
      return {};
  }
}

// Computes one element of a node's result. An operand that is absent or not followed is empty.
struct Rule {
  const ir::Graph& graph;
  const ir::Node& node;
  const std::vector<Elements>& operands;
  size_t index;

  Element at(size_t input, size_t position) const {
    return position < operands[input].size() ? operands[input][position] : Element{};
  }
  Element broadcast(size_t input) const {
    return at(input, operands[input].size() == 1 ? 0 : index);
  }

  Element operator()(const ir::ShapeOf& /*op*/) const {
    const size_t extent = graph.value(node.inputs[0]).type.shape[index];
    return extent == dynamic ? Element{{}, node.inputs[0], index}
                             : Element{static_cast<int64_t>(extent)};
  }
  Element operator()(const ir::Binary& op) const {
    return combine(op.kind, broadcast(0), broadcast(1));
  }
  Element operator()(const ir::Cast& op) const {
    const Element x = broadcast(0);
    const bool fits = op.dtype == DType::I64 ||
                      (op.dtype == DType::I32 && std::in_range<int32_t>(x.number.value_or(0)));
    return fits ? x : Element{};
  }
  Element operator()(const ir::Select& /*op*/) const {
    const std::optional<int64_t> condition = broadcast(ir::Select::Condition).number;
    return condition ? broadcast(*condition != 0 ? ir::Select::IfTrue : ir::Select::IfFalse)
                     : Element{};
  }
  Element operator()(const ir::Reduce& op) const {
    if (op.kind != ReduceKind::Product || op.no_axes_means_none || operands[0].empty()) {
      return {};
    }
    Element product = operands[0][0];
    for (size_t position = 1; position < operands[0].size(); ++position) {
      product = combine(BinaryKind::Multiply, product, operands[0][position]);
    }
    return product;
  }
  Element operator()(const ir::Gather& /*op*/) const {
    const std::optional<int64_t> position = at(ir::Gather::Indices, index).number;
    return position ? at(0, *position + (*position < 0 ? operands[0].size() : 0)) : Element{};
  }
  Element operator()(const ir::Slice& /*op*/) const {
    const std::optional<int64_t> start = at(ir::Slice::Starts, 0).number;
    const std::optional<int64_t> end = at(ir::Slice::Ends, 0).number;
    const std::optional<int64_t> step =
        node.inputs[ir::Slice::Steps] == ir::absent ? 1 : at(ir::Slice::Steps, 0).number;
    if (!start || !end || !step) {
      return {};
    }
    return at(0, ir::slice_axis(operands[0].size(), *start, *end, *step).first + index * *step);
  }
  Element operator()(const ir::Concat& /*op*/) const {
    size_t input = 0;
    size_t position = index;
    while (position >= operands[input].size()) {
      position -= operands[input++].size();
    }
    return at(input, position);
  }
  template <typename Op>
  Element operator()(const Op& /*op*/) const {
    return ir::ViewOperator<Op> ? broadcast(0) : Element{};
  }
};

}  // namespace

Elements ShapeArithmetic::elements_of(const ir::Graph& graph, ir::ValueId id) const {
  if (id == ir::absent || !is_followed(graph.value(id).type)) {
    return {};
  }
  if (const auto found = partly_known_.find(id); found != partly_known_.end()) {
    return found->second;
  }
  const ir::ValueInfo& value = graph.value(id);
  Elements elements(value.type.shape.elements());
  for (size_t index = 0; value.literal && index < elements.size(); ++index) {
    elements[index].number = value.literal->view().get<int64_t>(index);
  }
  return elements;
}

std::optional<ir::Literal> ShapeArithmetic::follow(const ir::Graph& graph, const ir::Node& node) {
  const ir::TensorType& type = graph.value(node.output()).type;
  if (node.outputs.size() != 1 || !is_followed(type)) {
    return std::nullopt;
  }
  std::vector<Elements> operands(node.inputs.size());
  std::ranges::transform(node.inputs, operands.begin(),
                         [&](ir::ValueId id) { return elements_of(graph, id); });
  Elements result(type.shape.elements());
  ir::Literal literal(type);
  for (size_t index = 0; index < result.size(); ++index) {
    result[index] = std::visit(Rule{graph, node, operands, index}, node.op);
    literal.view().set(index, result[index].number.value_or(0));
  }
  if (std::ranges::all_of(result,
                          [](const Element& element) { return element.number.has_value(); })) {
    return literal;
  }
  partly_known_[node.output()] = std::move(result);
  return std::nullopt;
}

std::optional<std::vector<int64_t>> ShapeArithmetic::constant_extents(ir::ValueId x,
                                                                      ir::ValueId extents) const {
  const auto found = partly_known_.find(extents);
  if (found == partly_known_.end()) {
    return std::nullopt;
  }
  std::vector<int64_t> numbers;
  bool guessed = false;
  for (const Element& element : found->second) {
    if (element.number == 0) {
      return std::nullopt;
    }
    const bool kept = element.extent_of == x && element.axis == numbers.size();
    guessed |= !kept && !element.number;
    numbers.push_back(kept ? 0 : element.number.value_or(-1));
  }
  // Beside a kept extent, which may be zero, the element count does not settle another.
  if (guessed && (std::ranges::count(numbers, -1) > 1 || std::ranges::count(numbers, 0) > 0)) {
    return std::nullopt;
  }
  return numbers;
}

}  // namespace idaten::frontends
