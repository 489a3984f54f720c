#include <algorithm>
#include <map>
#include <ranges>

#include "ir/schema.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace idaten::passes {
namespace {

using namespace ir;

bool reads_by_row(const Node& node, size_t input) {
  return node.inputs[input] != absent && schema_of(node.op).inputs[input].role == Role::Rows;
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
    const ValueId selection = wanted[node.output].value_or(absent);
    selections[node.output] = selection;
    // Only indices that the caller supplies are sure to exist before every node.
    const bool selects = std::holds_alternative<TakeRows>(node.op) && selection == absent &&
                         uses[node.inputs[TakeRows::X]] == 1 &&
                         std::ranges::count(graph.inputs(), node.inputs[TakeRows::Indices]) != 0;
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      if (selects && input == TakeRows::X) {
        want(node.inputs[input], node.inputs[TakeRows::Indices]);
      } else if (node.inputs[input] != absent) {
        want(node.inputs[input], reads_by_row(node, input) ? selection : absent);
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
      entry->second = rewriter.target().add_node(TakeRows{}, {rewriter[old], rewriter[indices]});
    }
    return entry->second;
  };

  for (const Node& node : graph.nodes()) {
    if (std::holds_alternative<TakeRows>(node.op) &&
        selections[node.inputs[TakeRows::X]] != absent) {
      rewriter.replace(node.output, rewriter[node.inputs[TakeRows::X]]);
      continue;
    }
    std::vector<ValueId> inputs = rewriter.inputs_of(node);
    for (size_t input = 0; input < inputs.size(); ++input) {
      if (selections[node.output] != absent && reads_by_row(node, input)) {
        inputs[input] = selected_rows(node.inputs[input], selections[node.output]);
      }
    }
    rewriter.replace(node.output, rewriter.target().add_node(node.op, inputs));
  }
  return rewriter.finish();
}

}  // namespace idaten::passes
