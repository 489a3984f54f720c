#include <algorithm>
#include <map>
#include <ranges>

#include "passes/extents.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace idaten::passes {
namespace {

using namespace ir;

// Only indices that the caller supplies are sure to exist before every node.
bool is_movable_selection(const Dataflow& flow, const Node& node) {
  const auto* gather = op_if<Gather>(&node);
  if (gather == nullptr || gather->axis != 0) {
    return false;
  }
  const ValueId indices = node.inputs[Gather::Indices];
  return flow.sole_producer(node.inputs[Gather::X]) != nullptr &&
         flow.producer(indices) == nullptr && !flow.graph().value(indices).is_constant() &&
         shape_of(flow.graph(), indices).rank() == 1;
}

// The inputs whose row i is all that row i of the result depends on. None, unless the other
// inputs serve every row alike.
std::vector<size_t> inputs_by_row(const Graph& graph, const Extents& extents, const Node& node) {
  const Operator& op = node.op;
  const auto has_rows = [&](size_t input) {
    return shape_of(graph, node.inputs[input]).rank() > 1;
  };
  const auto listed = [&](size_t input) {
    return integers_of(graph, node.inputs[input]).value_or(std::vector<int64_t>());
  };
  if (is_any_of<Unary>(op) || (is_any_of<Linear, Norm>(op) && has_rows(0))) {
    const bool has_residual = is_any_of<Linear>(op) && node.inputs[Linear::Residual] != absent;
    return has_residual ? std::vector<size_t>{Linear::X, Linear::Residual} : std::vector<size_t>{0};
  }
  if (is_any_of<Binary>(op)) {
    if (extents.same_shape(node.inputs[Binary::Left], node.inputs[Binary::Right])) {
      return {Binary::Left, Binary::Right};
    }
    for (const size_t side : {Binary::Left, Binary::Right}) {
      const Shape& other = shape_of(graph, node.inputs[1 - side]);
      if (other.is_ranked() && other.rank() < shape_of(graph, node.inputs[side]).rank()) {
        return {side};
      }
    }
  }
  if (is_any_of<Rope>(op)) {
    return {Rope::X, Rope::Table};
  }
  if (is_any_of<ChooseExperts>(op)) {
    return {ChooseExperts::Logits};
  }
  if (is_any_of<ExpertLinear>(op)) {
    return {ExpertLinear::X, ExpertLinear::Choices};
  }
  if (is_any_of<MixExperts>(op)) {
    return {MixExperts::Slots, MixExperts::Choices, MixExperts::Logits};
  }
  if (is_any_of<Attention>(op)) {
    return {Attention::Queries, Attention::Positions, Attention::Sequences};
  }
  if (const auto* reshape = op_if<Reshape>(&node); reshape != nullptr && !reshape->allow_zero) {
    // With no rows selected, a -1 could stand for anything.
    const std::vector<int64_t> wanted = listed(Reshape::Extents);
    if (!wanted.empty() && wanted[0] == 0 && std::ranges::count(wanted, -1) == 0) {
      return {Reshape::X};
    }
  }
  if (is_any_of<Slice>(op) && has_rows(Slice::X) &&
      listed(Slice::Axes) == std::vector<int64_t>{-1}) {
    return {Slice::X};
  }
  return {};
}

// For each computed value, the indices of the only rows that it will have; `absent` for all rows.
std::vector<ValueId> find_selections(const Dataflow& flow, const Extents& extents) {
  const Graph& graph = flow.graph();
  std::vector<std::optional<ValueId>> wanted(graph.values().size());
  const auto want = [&](ValueId value, ValueId indices) {
    wanted[value] = wanted[value].value_or(indices) == indices ? indices : absent;
  };
  for (const ValueId output : graph.outputs()) {
    want(output, absent);
  }

  std::vector<ValueId> selections(graph.values().size(), absent);
  for (const Node& node : std::views::reverse(flow.nodes())) {
    ValueId indices = wanted[node.output()].value_or(absent);
    std::vector<size_t> by_row;
    if (is_movable_selection(flow, node)) {
      indices = node.inputs[Gather::Indices];
      by_row = {Gather::X};
    } else if (indices != absent) {
      by_row = inputs_by_row(graph, extents, node);
      selections[node.output()] = by_row.empty() ? absent : indices;
    }
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      if (node.inputs[input] != absent) {
        want(node.inputs[input], std::ranges::count(by_row, input) != 0 ? indices : absent);
      }
    }
  }
  return selections;
}

}  // namespace

Graph hoist_row_selection(const Graph& graph) {
  const Dataflow flow(graph);
  if (std::ranges::none_of(flow.nodes(),
                           [&](const Node& node) { return is_movable_selection(flow, node); })) {
    return graph;
  }
  const Extents extents(graph);
  const std::vector<ValueId> selections = find_selections(flow, extents);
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

  for (const Node& node : flow.nodes()) {
    if (is_movable_selection(flow, node) && selections[node.inputs[Gather::X]] != absent) {
      rewriter.replace(node.output(), rewriter[node.inputs[Gather::X]]);
      continue;
    }
    std::vector<ValueId> inputs = rewriter.inputs_of(node);
    if (const ValueId indices = selections[node.output()]; indices != absent) {
      for (const size_t input : inputs_by_row(graph, extents, node)) {
        inputs[input] = selected_rows(node.inputs[input], indices);
      }
    }
    rewriter.emit(node, node.op, std::move(inputs));
  }
  return rewriter.finish();
}

}  // namespace idaten::passes
