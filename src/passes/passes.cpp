#include "passes/passes.h"

#include <algorithm>
#include <ranges>

#include "passes/rewriter.h"

namespace idaten::passes {

ir::Graph optimise(const ir::Graph& graph) {
  return merge_linears(fuse_epilogues(hoist_row_selection(remove_dead_nodes(graph))));
}

ir::Graph remove_dead_nodes(const ir::Graph& graph) {
  std::vector<bool> live(graph.values().size());
  for (const ir::ValueId output : graph.outputs()) {
    live[output] = true;
  }
  for (const ir::Node& node : std::views::reverse(graph.nodes())) {
    live[node.output()] =
        graph.value(node.output()).is_state ||
        std::ranges::any_of(node.outputs, [&](ir::ValueId output) -> bool { return live[output]; });
    for (const ir::ValueId input : node.inputs) {
      if (input != ir::absent && live[node.output()]) {
        live[input] = true;
      }
    }
  }
  Rewriter rewriter(graph);
  for (const ir::Node& node : graph.nodes()) {
    if (live[node.output()]) {
      rewriter.copy(node);
    }
  }
  return rewriter.finish();
}

}  // namespace idaten::passes
