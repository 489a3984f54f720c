#include "passes/passes.h"

#include <algorithm>

#include "passes/dataflow.h"
#include "passes/narrow_floats.h"

namespace idaten::passes {

ir::Graph optimise(const ir::Graph& graph, const Shards& shards, size_t rank) {
  ir::Graph result = simplify(graph);
  if (coarsest_float(result) != DType::F32) {
    result = simplify(widen_products(result));
  }
  const bool has_codes = std::ranges::any_of(result.nodes(), [](const ir::Node& node) {
    return is_any_of<ir::Quantise, ir::Dequantise>(node.op);
  });
  if (has_codes) {
    result = simplify(fold_dequantise(result));
  }
  if (std::ranges::any_of(result.nodes(), [](const ir::Node& node) {
        return is_any_of<ir::IntegerLinear, ir::IntegerConvolution>(node.op);
      })) {
    result = fold_dynamic_products(result);
  }
  for (const auto pass : {recognise_patterns, fold_into_weights, hoist_row_selection,
                          fuse_epilogues, fuse_residual_norms}) {
    result = pass(result);
  }
  if (has_codes) {
    result = fold_quantise(result);
  }
  // Fusion settles the arithmetic before there are shards, and merging then works within each.
  result = gather_layers(merge_linears(shard(result, shards)));
  return shards.ranks() > 1 ? keep_rank(result, shards, rank) : std::move(result);
}

}  // namespace idaten::passes
