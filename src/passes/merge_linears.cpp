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
  const Dataflow flow(graph);
  // A shared weight would be packed twice, and a slice of an output would have to be copied.
  const auto is_candidate = [&](const Node& node) {
    return is_any_of<Linear>(node.op) && is_plain_layer(node) &&
           flow.uses(node.inputs[Linear::Weight]) == 1 && !flow.is_output(node.output());
  };
  std::map<StackingKey, std::vector<const Node*>> families;
  for (const Node& node : flow.nodes()) {
    if (is_candidate(node)) {
      families[stacking_key(graph, node)].push_back(&node);
    }
  }

  Rewriter rewriter(graph);
  for (const Node& node : flow.nodes()) {
    const auto* siblings = is_candidate(node) ? &families[stacking_key(graph, node)] : nullptr;
    if (siblings == nullptr || siblings->size() == 1) {
      rewriter.copy(node);
    } else if (siblings->front() == &node) {
      emit_merged(graph, *siblings, rewriter);
    }
  }
  return rewriter.finish();
}

}  // namespace idaten::passes
