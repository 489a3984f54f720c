#include <algorithm>
#include <map>

#include "ir/builder.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace idaten::passes {
namespace {

using namespace ir;

void emit_merged(const Graph& graph, const std::vector<const Node*>& siblings, Rewriter& rewriter) {
  std::vector<std::vector<ValueId>> inputs(siblings.size());
  std::ranges::transform(siblings, inputs.begin(),
                         [&](const Node* node) { return rewriter.inputs_of(*node); });
  Graph& target = rewriter.target();
  const ValueId merged =
      target.add_node(siblings[0]->op, stack_inputs(target, inputs), siblings[0]->name).output();
  size_t first = 0;
  for (const Node* node : siblings) {
    const size_t columns = graph.value(node->inputs[Linear::Weight]).type.shape[0];
    rewriter.replace(node->output(), slice_columns({&target, merged}, first, columns).id);
    first += columns;
  }
}

}  // namespace

Graph merge_linears(const Graph& graph) {
  const std::vector<size_t> uses = count_uses(graph);
  // A shared weight would be packed twice, and a slice of an output would have to be copied.
  const auto is_candidate = [&](const Node& node) {
    const auto* op = std::get_if<Linear>(&node.op);
    return op != nullptr && is_plain(op->epilogue) && !op->gated &&
           node.inputs[Linear::Residual] == absent && uses[node.inputs[Linear::Weight]] == 1 &&
           std::ranges::count(graph.outputs(), node.output()) == 0;
  };
  std::map<ValueId, std::vector<const Node*>> readers;
  for (const Node& node : graph.nodes()) {
    if (is_candidate(node)) {
      readers[node.inputs[Linear::X]].push_back(&node);
    }
  }

  Rewriter rewriter(graph);
  for (const Node& node : graph.nodes()) {
    std::vector<const Node*> siblings;
    if (is_candidate(node)) {
      std::ranges::copy_if(readers[node.inputs[Linear::X]], std::back_inserter(siblings),
                           [&](const Node* other) { return can_stack(graph, node, *other); });
    }
    if (siblings.size() < 2) {
      rewriter.copy(node);
    } else if (siblings[0] == &node) {
      emit_merged(graph, siblings, rewriter);
    }
  }
  return rewriter.finish();
}

}  // namespace idaten::passes
