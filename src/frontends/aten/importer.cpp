#include "frontends/aten/importer.h"

#include <utility>

#include "base/error.h"
#include "frontends/aten/scope.h"

namespace idaten::frontends::aten {

ir::Graph import_graph(const GraphView& graph) {
  Scope scope(graph);
  for (const size_t input : graph.inputs) {
    scope.declare(input);
  }
  for (const NodeView& node : graph.nodes) {
    with_subject(formatted("{} '{}'", node.type, node.name), [&] { scope.add(node); });
  }
  for (const size_t output : graph.outputs) {
    scope.builder.graph.add_output(scope.value(output).id, graph.tensors[output].name);
  }
  return std::move(scope.builder.graph);
}

ir::Graph import_node(const GraphView& graph, const NodeView& node) {
  Scope scope(graph);
  for (const Argument& argument : node.arguments) {
    for (const Element& element : argument.elements) {
      if (const auto* reference = std::get_if<Reference>(&element)) {
        scope.declare(reference->tensor);
      }
    }
  }
  scope.add(node);
  for (const std::optional<size_t> output : node.outputs) {
    if (output) {
      scope.builder.graph.add_output(scope.value(*output).id);
    }
  }
  return std::move(scope.builder.graph);
}

}  // namespace idaten::frontends::aten
