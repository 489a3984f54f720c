#include <algorithm>
#include <map>
#include <ranges>

#include "passes/passes.h"
#include "passes/rewriter.h"

namespace idaten::passes {
namespace {

using namespace ir;

bool selects_rows(const Graph& graph, const Node& node) {
  const auto* gather = std::get_if<Gather>(&node.op);
  return gather != nullptr && gather->axis == 0 &&
         graph.value(node.inputs[Gather::Indices]).type.shape.rank() == 1;
}

// The inputs whose row i is all that row i of the result depends on. None, unless the other
// inputs serve every row alike.
std::vector<size_t> inputs_by_row(const Graph& graph, const Node& node) {
  const auto shape = [&](size_t input) { return graph.value(node.inputs[input]).type.shape; };
  const auto list = [&](size_t input) {
    const auto& literal = graph.value(node.inputs[input]).literal;
    return literal ? literal->view().to_vector<int64_t>() : std::vector<int64_t>{};
  };
  const Operator& op = node.op;
  if (std::holds_alternative<Unary>(op)) {
    return {Unary::X};
  }
  if (std::holds_alternative<Binary>(op) && shape(Binary::Left) == shape(Binary::Right)) {
    return {Binary::Left, Binary::Right};
  }
  if (std::holds_alternative<Linear>(op) && shape(Linear::X).rank() > 1) {
    return node.inputs[Linear::Residual] == absent
               ? std::vector<size_t>{Linear::X}
               : std::vector<size_t>{Linear::X, Linear::Residual};
  }
  if (std::holds_alternative<Norm>(op) && shape(Norm::X).rank() > 1) {
    return {Norm::X};
  }
  if (std::holds_alternative<Rope>(op)) {
    return {Rope::X, Rope::Table};
  }
  if (std::holds_alternative<Attention>(op)) {
    return {Attention::Queries, Attention::Positions, Attention::Sequences};
  }
  if (const auto* reshape = std::get_if<Reshape>(&op); reshape != nullptr && !reshape->allow_zero) {
    const std::vector<int64_t> extents = list(Reshape::Extents);
    if (!extents.empty() && extents[0] == 0 && std::ranges::count(extents, -1) == 0) {
      return {Reshape::X};
    }
  }
  if (std::holds_alternative<Slice>(op) && node.inputs[Slice::Axes] != absent &&
      shape(Slice::X).rank() > 1 && list(Slice::Axes) == std::vector<int64_t>{-1}) {
    return {Slice::X};
  }
  return {};
}

// For each computed value, the indices of the only rows that anyone reads; `absent` for all rows.
std::vector<ValueId> find_selections(const Graph& graph) {
  std::vector<std::optional<ValueId>> wanted(graph.values().size());
  const auto want = [&](ValueId value, ValueId indices) {
    wanted[value] = wanted[value].value_or(indices) == indices ? indices : absent;
  };
  for (const ValueId output : graph.outputs()) {
    want(output, absent);
  }

  const std::vector<size_t> uses = count_uses(graph);
  std::vector<ValueId> selections(graph.values().size(), absent);
  for (const Node& node : std::views::reverse(graph.nodes())) {
    const std::vector<size_t> by_row = inputs_by_row(graph, node);
    const ValueId selection = by_row.empty() ? absent : wanted[node.output()].value_or(absent);
    selections[node.output()] = selection;
    // Only indices that the caller supplies are sure to exist before every node.
    const bool selects = selects_rows(graph, node) && uses[node.inputs[Gather::X]] == 1 &&
                         std::ranges::count(graph.inputs(), node.inputs[Gather::Indices]) != 0;
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      if (selects && input == Gather::X) {
        want(node.inputs[input], node.inputs[Gather::Indices]);
      } else if (node.inputs[input] != absent) {
        want(node.inputs[input], std::ranges::count(by_row, input) != 0 ? selection : absent);
      }
    }
  }
  return selections;
}

}  // namespace

Graph hoist_row_selection(const Graph& graph) {
  const std::vector<ValueId> selections = find_selections(graph);
  Rewriter rewriter(graph);
  std::map<std::pair<ValueId, ValueId>, ValueId> taken;
  const auto selected_rows = [&](ValueId old, ValueId indices) {
    if (selections[old] != absent) {
      return rewriter[old];
    }
    const auto [entry, is_new] = taken.try_emplace({old, indices});
    if (is_new) {
      entry->second =
          rewriter.target().add_node(Gather{0}, {rewriter[old], rewriter[indices]}).output();
    }
    return entry->second;
  };

  for (const Node& node : graph.nodes()) {
    if (selects_rows(graph, node) && selections[node.inputs[Gather::X]] != absent) {
      rewriter.replace(node.output(), rewriter[node.inputs[Gather::X]]);
      continue;
    }
    std::vector<ValueId> inputs = rewriter.inputs_of(node);
    if (selections[node.output()] != absent) {
      for (const size_t input : inputs_by_row(graph, node)) {
        inputs[input] = selected_rows(node.inputs[input], selections[node.output()]);
      }
    }
    rewriter.emit(node, node.op, std::move(inputs));
  }
  return rewriter.finish();
}

}  // namespace idaten::passes
