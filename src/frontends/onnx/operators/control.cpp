// ONNX's branches and loops.
#include <memory>

#include "frontends/onnx/node.h"
#include "frontends/subgraph.h"

namespace idaten::frontends::onnx {
namespace {

const GraphView& subgraph(const Node& node, std::string_view name) {
  return *node.required<std::shared_ptr<const GraphView>>(name);
}

Results map_if(const Node& node) {
  const Value condition = node.input(0);
  const GraphView& then_view = subgraph(node, "then_branch");
  const GraphView& else_view = subgraph(node, "else_branch");
  // Exporters branch on ranks and extents, and the branch that is not taken need not fit them.
  if (const auto known = condition.info().literal; known && known->view().size() == 1) {
    return node.inline_graph(known->view().get<bool>(0) ? then_view : else_view, node.builder, {},
                             node.captured);
  }
  Values arguments;
  const auto build = [&](const GraphView& view) {
    Subgraph branch = {.arguments = {condition}};
    const Values outputs =
        node.inline_graph(view, branch.builder, {}, branch.capture(node.captured));
    arguments = branch.arguments;
    return branch.finish(outputs);
  };
  const ir::If op = {build(then_view), build(else_view)};
  return node.builder.add_node(op, arguments);
}

Results map_loop(const Node& node) {
  const GraphView& body = subgraph(node, "body");
  const LoopInputs inputs = {node.optional_input(0), node.optional_input(1), node.inputs_from(2),
                             node.captured};
  return loop(node.builder, inputs, [&](const Trip& trip) {
    Values arguments = {trip.iteration, trip.condition};
    arguments.insert(arguments.end(), trip.carried.begin(), trip.carried.end());
    return node.inline_graph(body, trip.builder, arguments, trip.captured);
  });
}

// A loop that takes one slice of each scanned input on every trip.
Results map_scan(const Node& node) {
  refuse_if(node.opset < 9, "the batches of opset 8");
  const GraphView& body = subgraph(node, "body");
  const auto scanned = static_cast<size_t>(node.count("num_scan_inputs"));
  require(scanned <= node.inputs.size(), "as many inputs as it scans");
  const size_t states = node.inputs.size() - scanned;
  const auto setting = [&](std::string_view name, size_t index) {
    const List values = node.list(name);
    return index < values.size() ? values[index] : 0;
  };
  const auto directed = [&](Value x, std::string_view name, size_t index) {
    return setting(name, index) != 0 ? slice(x, 0, -1, -to_end, -1) : x;
  };
  node.ignore({"scan_output_axes", "scan_output_directions"});

  LoopInputs inputs = {.carried = node.inputs_from(0), .captured = node.captured};
  inputs.carried.resize(states);
  for (size_t index = 0; index < scanned; ++index) {
    const Value x = move_axis(node.input(states + index), setting("scan_input_axes", index), 0);
    inputs.captured.push_back(directed(x, "scan_input_directions", index));
  }
  inputs.trip_count = reshape(extent(inputs.captured.back(), 0), {});
  Results results = loop(node.builder, inputs, [&](const Trip& trip) {
    Values arguments = trip.carried;
    for (const Value x : std::span(trip.captured).last(scanned)) {
      arguments.push_back(gather(x, trip.iteration));
    }
    Values outputs = node.inline_graph(body, trip.builder, arguments, trip.captured);
    outputs.insert(outputs.begin(), trip.condition);
    return outputs;
  });
  for (size_t index = 0; states + index < results.size(); ++index) {
    Value& y = results[states + index];
    y = move_axis(directed(y, "scan_output_directions", index), 0,
                  setting("scan_output_axes", index));
  }
  return results;
}

// No value here is an optional, so one is there exactly if the input is.
Results map_optional_has_element(const Node& node) {
  return node.builder.scalar(DType::Bool, node.optional_input(0) ? 1 : 0);
}

Results map_optional_get_element(const Node& node) {
  return node.input(0);
}

constexpr Mapping control_table[] = {
    {"If", map_if},
    {"Loop", map_loop},
    {"OptionalGetElement", map_optional_get_element},
    {"OptionalHasElement", map_optional_has_element},
    {"Scan", map_scan},
};

}  // namespace

constinit const std::span<const Mapping> control_mappings = control_table;

}  // namespace idaten::frontends::onnx
