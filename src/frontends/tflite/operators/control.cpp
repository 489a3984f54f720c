// TFLite's branches, loops and composites.
#include "frontends/subgraph.h"
#include "frontends/tflite/node.h"

namespace idaten::frontends::tflite {
namespace {

Values inputs_from(const Node& node, size_t first) {
  Values values;
  for (size_t input = first; input < node.input_count(); ++input) {
    values.push_back(node.raw(input));
  }
  return values;
}

Results map_composite(const Node& node) {
  return node.inline_subgraph(node.options.first_subgraph, node.builder, inputs_from(node, 0));
}

Results map_if(const Node& node) {
  const Value condition = node.raw(0);
  const Values given = inputs_from(node, 1);
  Values arguments;
  const auto build = [&](int32_t subgraph) {
    Subgraph branch = {.arguments = {condition}};
    const Values outputs = node.inline_subgraph(subgraph, branch.builder, branch.capture(given));
    arguments = branch.arguments;
    return branch.finish(outputs);
  };
  const ir::If op = {build(node.options.first_subgraph), build(node.options.second_subgraph)};
  return node.builder.add_node(op, arguments);
}

// The condition is computed before the first trip, and at the end of each.
Results map_while(const Node& node) {
  const auto condition = [&](Builder& builder, const Values& carried) {
    const Values outputs = node.inline_subgraph(node.options.first_subgraph, builder, carried);
    require(outputs.size() == 1, "a condition of one output");
    return reshape(outputs[0], {});
  };
  const Values carried = inputs_from(node, 0);
  return loop(node.builder, {.condition = condition(node.builder, carried), .carried = carried},
              [&](const Trip& trip) {
                Values outputs =
                    node.inline_subgraph(node.options.second_subgraph, trip.builder, trip.carried);
                outputs.insert(outputs.begin(), condition(trip.builder, outputs));
                return outputs;
              });
}

constexpr Mapping control_table[] = {
    {"IF", map_if},
    {"STABLEHLO_COMPOSITE", map_composite},
    {"WHILE", map_while},
};

}  // namespace

constinit const std::span<const Mapping> control_mappings = control_table;

}  // namespace idaten::frontends::tflite
