#include "frontends/subgraph.h"

#include <algorithm>

#include "base/error.h"

namespace idaten::frontends {
namespace {

// Makes `assumed` true of `found` as well, and says whether that changed it.
bool generalise(Shape& assumed, const Shape& found) {
  const Shape before = assumed;
  if (!found.is_ranked() || found.rank() != assumed.rank()) {
    assumed = Shape::unranked();
  }
  for (size_t axis = 0; axis < assumed.rank(); ++axis) {
    assumed[axis] = assumed[axis] == found[axis] ? found[axis] : dynamic;
  }
  return assumed != before;
}

}  // namespace

Values Subgraph::capture(const Values& outer) {
  Values inner;
  for (const Value value : outer) {
    if (!value) {
      inner.emplace_back();
    } else if (value.info().is_constant()) {
      inner.push_back({&builder, builder.graph.add_constant(value.info())});
    } else {
      inner.push_back(builder.input(value.info().name, value.info().type));
      arguments.push_back(value);
    }
  }
  return inner;
}

std::shared_ptr<const ir::Graph> Subgraph::finish(const Values& outputs) {
  for (const Value output : outputs) {
    builder.graph.add_output(output.id);
  }
  return std::make_shared<const ir::Graph>(std::move(builder.graph));
}

Values loop(Builder& builder, const LoopInputs& inputs,
            const std::function<Values(const Trip&)>& body) {
  std::vector<ir::TensorType> types(inputs.carried.size());
  std::ranges::transform(inputs.carried, types.begin(),
                         [](Value value) { return value.info().type; });
  while (true) {
    Subgraph graph;
    graph.builder.node_name = builder.node_name;
    graph.arguments = {inputs.trip_count, inputs.condition};
    Trip trip = {graph.builder, graph.builder.input("iteration", {DType::I64, {}}),
                 graph.builder.input("condition", {DType::Bool, {}})};
    for (size_t index = 0; index < types.size(); ++index) {
      trip.carried.push_back(graph.builder.input("carried", types[index]));
      graph.arguments.push_back(inputs.carried[index]);
    }
    trip.captured = graph.capture(inputs.captured);
    const Values outputs = body(trip);
    if (outputs.size() <= types.size()) {
      fail(ErrorCode::InvalidArgument,
           "a loop's body must give a condition and every carried value");
    }
    bool changed = false;
    for (size_t index = 0; index < types.size(); ++index) {
      changed |= generalise(types[index].shape, outputs[index + 1].shape());
    }
    if (!changed) {
      return builder.add_node(ir::Loop{graph.finish(outputs), types.size()}, graph.arguments);
    }
  }
}

}  // namespace idaten::frontends
