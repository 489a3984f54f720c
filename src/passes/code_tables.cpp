#include "passes/code_tables.h"

#include "passes/codings.h"
#include "reference/input_views.h"
#include "reference/operators.h"

namespace idaten::passes {
namespace {

using namespace ir;

constexpr size_t byte_values = 256;

Literal every_code(DType dtype) {
  Literal codes(TensorType{dtype, {byte_values}});
  const int64_t lowest = dtype == DType::I8 ? INT8_MIN : 0;
  for (size_t index = 0; index < byte_values; ++index) {
    codes.view().set(index, lowest + static_cast<int64_t>(index));
  }
  return codes;
}

}  // namespace

bool CodeTables::Table::is_identity(const Graph& graph) const {
  return entries == every_code(graph.value(codes).type.dtype);
}

const CodeTables::Table* CodeTables::follow(const Node& node) {
  if (!is_any_of<Unary, Binary, Select, Cast, Quantise, Dequantise, LookUp>(node.op)) {
    return nullptr;
  }
  const bool is_scaled = is_any_of<Quantise, Dequantise>(node.op);
  if (const ValueInfo& x = graph_.value(node.inputs[0]);
      is_any_of<Dequantise>(node.op) && is_byte(x.type.dtype) && !x.is_constant()) {
    tables_.try_emplace(node.inputs[0], Table{node.inputs[0], every_code(x.type.dtype)});
  }

  std::vector<TensorView> views(node.inputs.size());
  ValueId codes = absent;
  size_t constant_rank = 0;
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    if (node.inputs[input] == absent) {
      continue;
    }
    const auto& literal = graph_.value(node.inputs[input]).literal;
    const auto table = tables_.find(node.inputs[input]);
    const bool is_parameter = input > 0 && (is_scaled || is_any_of<LookUp>(node.op));
    if (literal && is_parameter && !is_scaled) {
      views[input] = literal->view();
    } else if (literal && literal->view().size() == 1) {
      views[input] = TensorView::of({literal->type.dtype, {}}, literal->bytes.data());
      constant_rank = std::max(constant_rank, is_parameter ? 0 : literal->type.shape.rank());
    } else if (!is_parameter && table != tables_.end() &&
               (codes == absent || codes == table->second.codes)) {
      views[input] = table->second.entries.view();
      codes = table->second.codes;
    } else {
      return nullptr;
    }
  }
  if (codes == absent || constant_rank > shape_of(graph_, codes).rank()) {
    return nullptr;
  }
  const reference::InputViews inputs(node, [&](size_t input) { return views[input]; });
  const TensorType type = {graph_.value(node.output()).type.dtype, {byte_values}};
  Table table = {codes, reference::compute(node.op, inputs.pointers(), {&type, 1}).front()};
  return &tables_.emplace(node.output(), std::move(table)).first->second;
}

}  // namespace idaten::passes
