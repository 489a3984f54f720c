#include "passes/passes.h"

#include "passes/rewriter.h"

namespace idaten::passes {

ir::Graph optimise(const ir::Graph& graph) {
  ir::Graph result = simplify(graph);
  for (const auto pass : {recognise_patterns, fold_into_weights, hoist_row_selection,
                          fuse_epilogues, merge_linears, remove_dead_nodes}) {
    result = pass(result);
  }
  return result;
}

ir::Graph remove_dead_nodes(const ir::Graph& graph) {
  const Dataflow flow(graph);
  Rewriter rewriter(graph);
  for (const ir::Node& node : flow.nodes()) {
    rewriter.copy(node);
  }
  return rewriter.finish();
}

}  // namespace idaten::passes
