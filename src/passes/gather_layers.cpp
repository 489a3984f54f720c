#include <map>

#include "passes/passes.h"
#include "passes/rewriter.h"

namespace idaten::passes {
namespace {

using namespace ir;

// Whether the lowering may join a node to the only reader of its result.
bool belongs_to(const Node& node, const Node* reader) {
  const auto* convolution = op_if<Convolution>(&node);
  if (is_binary(reader, BinaryKind::Prelu)) {
    return convolution != nullptr;
  }
  const auto* next = op_if<Convolution>(reader);
  if (next == nullptr) {
    return false;
  }
  if (reader->inputs[Convolution::Residual] == node.output()) {
    return is_any_of<Pad>(node.op);
  }
  return reader->inputs[Convolution::X] == node.output() &&
         (is_binary(&node, BinaryKind::Prelu) ||
          (convolution != nullptr && (convolution->groups > 1 || next->groups > 1)));
}

}  // namespace

Graph gather_layers(const Graph& graph) {
  const Dataflow flow(graph);
  Rewriter rewriter(graph);
  // By the result of the last, the nodes that wait for its reader.
  std::map<ValueId, std::vector<const Node*>> waiting;
  for (const Node& node : flow.nodes()) {
    std::vector<const Node*> group;
    for (const ValueId input : node.inputs) {
      if (auto found = waiting.extract(input); found && group.empty()) {
        group = std::move(found.mapped());
      } else if (found) {
        group.insert(group.end(), found.mapped().begin(), found.mapped().end());
      }
    }
    group.push_back(&node);
    if (node.outputs.size() == 1 && belongs_to(node, flow.sole_reader(node.output()))) {
      waiting.emplace(node.output(), std::move(group));
      continue;
    }
    for (const Node* member : group) {
      rewriter.copy(*member);
    }
  }
  return rewriter.finish();
}

}  // namespace idaten::passes
