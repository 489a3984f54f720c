#include <algorithm>
#include <array>
#include <map>

#include "ir/builder.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace idaten::passes {
namespace {

using namespace ir;

// IntegerLinears with equal keys can become one.
using IntegerKey = std::tuple<ValueId, ValueId, ValueId, DType, std::optional<DType>>;

std::optional<IntegerKey> integer_key(const Graph& graph, const Node& node) {
  using enum IntegerLayer::Input;
  const auto& inputs = node.inputs;
  const auto is_constant = [&](size_t input) {
    return inputs[input] == absent || graph.value(inputs[input]).is_constant();
  };
  const TensorType& weight = graph.value(inputs[Weight]).type;
  if (graph.value(node.output()).type.dtype != DType::F32 || weight.shape.rank() != 2 ||
      !std::ranges::all_of(std::array{Weight, Bias, WeightScale, WeightZero}, is_constant)) {
    return std::nullopt;
  }
  return IntegerKey{
      inputs[X], inputs[XScale], inputs[XZero], weight.dtype,
      inputs[Bias] == absent ? std::nullopt : std::optional(graph.value(inputs[Bias]).type.dtype)};
}

// One constant input of all the parts, with a row for each of their columns.
ValueId stack_literals(Graph& graph, std::span<const std::vector<ValueId>> parts, size_t input) {
  const auto has_it = [&](const std::vector<ValueId>& part) { return part[input] != absent; };
  const auto model = std::ranges::find_if(parts, has_it);
  if (model == parts.end()) {
    return absent;
  }
  const ValueInfo& like = graph.value((*model)[input]);
  Literal stack;
  stack.type = {like.type.dtype, input == IntegerLayer::Weight ? like.type.shape : Shape{0}};
  stack.type.shape[0] = 0;
  Literal neutral(TensorType{like.type.dtype, {}});
  neutral.view().set(0, input == IntegerLayer::WeightScale ? 1 : 0);
  for (const std::vector<ValueId>& part : parts) {
    stack.type.shape[0] += shape_of(graph, part[IntegerLayer::Weight])[0];
    const auto own = has_it(part) ? graph.value(part[input]).read() : nullptr;
    const std::vector<std::byte>& bytes = own ? own->bytes : neutral.bytes;
    // A single element is repeated.
    while (stack.bytes.size() < stack.type.bytes()) {
      stack.bytes.insert(stack.bytes.end(), bytes.begin(), bytes.end());
    }
  }
  return graph.add_constant(like.name, std::move(stack));
}

std::vector<ValueId> stack_integer_inputs(Graph& graph,
                                          std::span<const std::vector<ValueId>> parts) {
  using enum IntegerLayer::Input;
  std::vector<ValueId> inputs = parts[0];
  for (const size_t input : {Weight, Bias, WeightScale, WeightZero}) {
    inputs[input] = stack_literals(graph, parts, input);
  }
  return inputs;
}

void emit_merged(const Graph& graph, const std::vector<const Node*>& siblings, Rewriter& rewriter) {
  std::vector<std::vector<ValueId>> inputs(siblings.size());
  std::ranges::transform(siblings, inputs.begin(),
                         [&](const Node* node) { return rewriter.inputs_of(*node); });
  Graph& target = rewriter.target();
  const auto stack = is_any_of<Linear>(siblings[0]->op) ? stack_inputs : stack_integer_inputs;
  const ValueId merged =
      target.add_node(siblings[0]->op, stack(target, inputs), siblings[0]->name).output();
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
  using Key = std::variant<StackingKey, IntegerKey>;
  const auto key_of = [&](const Node& node) -> std::optional<Key> {
    if (!is_any_of<Linear, IntegerLinear>(node.op) || !is_plain_layer(node) ||
        flow.uses(node.inputs[Linear::Weight]) != 1 || flow.is_output(node.output())) {
      return std::nullopt;
    }
    if (is_any_of<Linear>(node.op)) {
      return stacking_key(graph, node);
    }
    return integer_key(graph, node);
  };
  std::map<Key, std::vector<const Node*>> families;
  for (const Node& node : flow.nodes()) {
    if (const std::optional<Key> key = key_of(node)) {
      families[*key].push_back(&node);
    }
  }

  Rewriter rewriter(graph);
  for (const Node& node : flow.nodes()) {
    const std::optional<Key> key = key_of(node);
    const auto* siblings = key ? &families[*key] : nullptr;
    if (siblings == nullptr || siblings->size() == 1) {
      rewriter.copy(node);
    } else if (siblings->front() == &node) {
      emit_merged(graph, *siblings, rewriter);
    }
  }
  return rewriter.finish();
}

}  // namespace idaten::passes
