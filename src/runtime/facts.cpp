#include "runtime/facts.h"

#include <algorithm>

#include "base/error.h"
#include "ir/schema.h"
#include "reference/control_flow.h"
#include "reference/input_views.h"
#include "reference/operators.h"

namespace idaten::runtime {
namespace {

// Larger values are left to steps, which have kernels and threads.
constexpr size_t small_value = 1024;

bool is_worth_knowing(const ir::Node& node, std::span<const Fact> facts) {
  const auto is_small = [&](ir::ValueId id) {
    return facts[id].type.shape.elements() <= small_value;
  };
  return !std::holds_alternative<ir::Reseed>(node.op) &&
         std::ranges::all_of(node.outputs, is_small) &&
         std::ranges::all_of(node.inputs, [&](ir::ValueId id) {
           return id == ir::absent || std::holds_alternative<ir::ShapeOf>(node.op) ||
                  (facts[id].known && is_small(id));
         });
}

void evaluate(const ir::Node& node, std::span<const ir::TensorType> types, std::span<Fact> facts) {
  const reference::InputViews inputs(node, [&](size_t input) {
    const Fact& fact = facts[node.inputs[input]];
    return fact.known ? fact.known->view() : ir::TensorView{fact.type};
  });
  std::vector<ir::Literal> results = reference::compute(node.op, inputs.pointers(), types);
  for (size_t index = 0; index < results.size(); ++index) {
    facts[node.outputs[index]].known = std::make_shared<ir::Literal>(std::move(results[index]));
  }
}

void infer(const ir::Graph& graph, const ir::Node& node, std::span<Fact> facts) {
  std::vector<ir::Operand> operands(node.inputs.size());
  std::ranges::transform(node.inputs, operands.begin(), [&](ir::ValueId id) {
    return id == ir::absent ? ir::Operand() : ir::Operand{&facts[id].type, facts[id].known.get()};
  });
  const std::vector<ir::TensorType> types = ir::infer_types(node.op, operands);
  for (size_t index = 0; index < types.size(); ++index) {
    facts[node.outputs[index]] = {types[index]};
  }
  if (!graph.value(node.output()).is_state && is_worth_knowing(node, facts)) {
    evaluate(node, types, facts);
  }
}

}  // namespace

std::vector<Fact> initial_facts(const Program& program, const std::vector<Shape>& input_shapes) {
  const ir::Graph& graph = program.graph();
  if (input_shapes.size() != graph.inputs().size()) {
    fail(ErrorCode::InvalidArgument, "the graph has {} inputs, not {}", graph.inputs().size(),
         input_shapes.size());
  }
  std::vector<Fact> facts(graph.values().size());
  std::ranges::transform(graph.values(), facts.begin(),
                         [](const ir::ValueInfo& value) { return Fact{value.type}; });
  for (const auto& [id, kept] : program.constants().kept()) {
    facts[id].known = kept.literal;
    facts[id].local = kept.local == nullptr ? nullptr : kept.local->data;
  }
  for (size_t index = 0; index < input_shapes.size(); ++index) {
    ir::TensorType& type = facts[graph.inputs()[index]].type;
    type.shape = input_shapes[index];
    graph.check_input(index, type);
  }
  return facts;
}

std::vector<ir::ValueId> missing_values(const ir::Node& node, std::span<const Fact> facts) {
  std::vector<ir::ValueId> missing;
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    const ir::ValueId id = node.inputs[index];
    if (id != ir::absent && ir::schema_of(node.op).input(index).role == ir::Role::Shape &&
        !facts[id].known) {
      missing.push_back(id);
    }
  }
  return missing;
}

size_t infer_facts(const ir::Graph& graph, size_t begin, std::span<Fact> facts) {
  for (size_t index = begin; index < graph.nodes().size(); ++index) {
    const ir::Node& node = graph.nodes()[index];
    if (!reference::subgraphs_of(node.op).empty() || !missing_values(node, facts).empty()) {
      return index;
    }
    try {
      infer(graph, node, facts);
    } catch (const Error& error) {
      if (node.name.empty()) {
        throw;
      }
      fail(error.code(), "node {}: {}", node.name, error.what());
    }
  }
  return graph.nodes().size();
}

}  // namespace idaten::runtime
