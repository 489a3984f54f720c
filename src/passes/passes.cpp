#include "passes/passes.h"

#include "passes/rewriter.h"

namespace idaten::passes {

ir::Graph optimise(const ir::Graph& graph, std::span<const size_t> shard_strengths) {
  ir::Graph result = simplify(graph);
  for (const auto pass :
       {recognise_patterns, fold_into_weights, hoist_row_selection, fuse_epilogues}) {
    result = pass(result);
  }
  // Fusion settles the arithmetic before there are shards, and merging then works within each.
  return remove_dead_nodes(merge_linears(shard(result, shard_strengths)));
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
