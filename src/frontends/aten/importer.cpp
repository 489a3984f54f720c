#include "frontends/aten/importer.h"

#include <utility>

#include "base/error.h"
#include "frontends/aten/node.h"

namespace idaten::frontends::aten {

ir::Graph import_graph(const GraphView& graph) {
  Scope scope(graph);
  for (const Port& input : graph.inputs) {
    scope.add_input(input);
  }
  for (const NodeView& node : graph.nodes) {
    with_subject(formatted("{} '{}'", node.type, node.name), [&] { scope.add(node); });
  }
  for (const Port& output : graph.outputs) {
    scope.add_output(output);
  }
  return std::move(scope.builder.graph);
}

ir::Graph import_node(const GraphView& graph, const NodeView& node) {
  Scope scope(graph);
  refuse_if(find_mapper(node.type) == nullptr, "Idaten has no such operator");
  for (const size_t tensor : operands_of(node)) {
    scope.add_input({tensor});
  }
  scope.add(node);
  for (const std::optional<size_t> output : node.outputs) {
    if (output) {
      scope.add_output({*output});
    }
  }
  return std::move(scope.builder.graph);
}

}  // namespace idaten::frontends::aten
