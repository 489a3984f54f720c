#include "reference/evaluator.h"

#include "base/arithmetic.h"
#include "base/error.h"
#include "reference/control_flow.h"
#include "reference/input_views.h"
#include "reference/operators.h"

namespace idaten::reference {

Evaluator::Evaluator(ir::Graph graph, size_t pages) : graph_(std::move(graph)), pages_(pages) {
  for (const ir::ValueInfo& value : graph_.values()) {
    values_.push_back(value.is_constant() ? value.read() : nullptr);
  }
  for (const ir::Node& node : graph_.nodes()) {
    for (const ir::Graph* subgraph : subgraphs_of(node.op)) {
      subgraphs_[subgraph] = std::make_unique<Evaluator>(*subgraph, pages);
    }
  }
}

std::vector<ir::TensorView> Evaluator::run(std::span<const ir::TensorView> inputs) {
  if (inputs.size() != graph_.inputs().size()) {
    fail(ErrorCode::InvalidArgument, "the graph takes {} inputs, not {}", graph_.inputs().size(),
         inputs.size());
  }
  // The inputs may be the last run's outputs, so all are copied before any value is replaced.
  std::vector<std::shared_ptr<const ir::Literal>> copies;
  for (size_t index = 0; index < inputs.size(); ++index) {
    graph_.check_input(index, inputs[index].type);
    copies.push_back(std::make_shared<ir::Literal>(inputs[index]));
  }
  for (size_t index = 0; index < inputs.size(); ++index) {
    values_[graph_.inputs()[index]] = copies[index];
  }

  for (const ir::Node& node : graph_.nodes()) {
    if (node.name.empty()) {
      run_node(node);
    } else {
      with_subject(node.name, [&] { run_node(node); });
    }
  }
  std::vector<ir::TensorView> outputs;
  for (const ir::ValueId id : graph_.outputs()) {
    outputs.push_back(values_[id]->view());
  }
  return outputs;
}

void Evaluator::run_node(const ir::Node& node) {
  std::vector<ir::Operand> operands(node.inputs.size());
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    if (const ir::ValueId id = node.inputs[index]; id != ir::absent) {
      const ir::ValueInfo& declared = graph_.value(id);
      operands[index] = declared.is_state ? ir::Operand{&declared.type}
                                          : ir::Operand{&values_[id]->type, values_[id].get()};
    }
  }
  const InputViews views(node, [&](size_t input) { return values_[node.inputs[input]]->view(); });
  const auto inputs = views.pointers();
  const std::vector<ir::TensorType> types = ir::infer_types(node.op, operands);
  if (graph_.value(node.output()).is_state) {
    store_in_cache(node, inputs);
    return;
  }
  const auto run_subgraph = [&](const ir::Graph& graph, std::span<const ir::TensorView> arguments) {
    return subgraphs_.at(&graph)->run(arguments);
  };
  std::vector<float>& state = states_[node.output()];
  state.resize(checked_multiply(pages_, state_floats(node.op, inputs)));
  std::vector<ir::Literal> results = subgraphs_of(node.op).empty()
                                         ? compute(node.op, inputs, types, state)
                                         : run_control_flow(node.op, inputs, run_subgraph);
  for (size_t index = 0; index < results.size(); ++index) {
    values_[node.outputs[index]] = std::make_shared<ir::Literal>(std::move(results[index]));
  }
}

void Evaluator::store_in_cache(const ir::Node& node,
                               std::span<const ir::TensorView* const> inputs) {
  std::shared_ptr<const ir::Literal>& cache = values_[node.output()];
  if (!cache) {
    const Shape& keys = inputs[ir::StoreKv::Keys]->shape();
    const Shape shape = {checked_multiply(pages_, ir::page_positions), 2, keys[1], keys[2]};
    cache = std::make_shared<ir::Literal>(ir::TensorType{DType::F32, shape});
  }
  const ir::TensorView view = cache->view();
  if (const char* failure = evaluate(node.op, {inputs, {&view, 1}})) {
    fail(ErrorCode::InvalidArgument, "{}: {}", ir::schema_of(node.op).name, failure);
  }
}

}  // namespace idaten::reference
