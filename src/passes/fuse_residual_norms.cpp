#include <map>
#include <set>

#include "passes/extents.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace idaten::passes {
namespace {

using namespace ir;

// The sum that alone reads the node, if that is an f32 RMS norm with a scale and no bias.
const Node* sum_after_norm(const Dataflow& flow, const Node& node) {
  const auto* norm = op_if<Norm>(&node);
  const auto is_f32 = [&](ValueId id) {
    return id != absent && flow.graph().value(id).type.dtype == DType::F32;
  };
  if (norm == nullptr || norm->centred || !is_f32(node.inputs[Norm::X]) ||
      !is_f32(node.inputs[Norm::Scale]) || node.inputs[Norm::Bias] != absent) {
    return nullptr;
  }
  const Node* reader = flow.sole_reader(node.output());
  return is_binary(reader, BinaryKind::Add) ? reader : nullptr;
}

// The constant by which the value's only reader multiplies it.
std::optional<float> factor_after(const Dataflow& flow, ValueId value) {
  const Node* reader = flow.sole_reader(value);
  if (!is_binary(reader, BinaryKind::Multiply)) {
    return std::nullopt;
  }
  return scalar_operand(flow.graph(), *reader,
                        reader->inputs[Binary::Left] == value ? Binary::Right : Binary::Left);
}

}  // namespace

Graph fuse_residual_norms(const Graph& graph) {
  const Dataflow flow(graph);
  std::map<const Node*, const Node*> norms;  // By their sums.
  for (const Node& node : flow.nodes()) {
    if (const Node* sum = sum_after_norm(flow, node)) {
      norms[sum] = &node;
    }
  }
  if (norms.empty()) {
    return graph;
  }
  const Extents extents(graph);
  Rewriter rewriter(graph);
  std::set<const Node*> absorbed;
  for (const Node& node : flow.nodes()) {
    const auto found = norms.find(&node);
    if (found == norms.end() ||
        !extents.same_shape(node.inputs[Binary::Left], node.inputs[Binary::Right])) {
      if (!absorbed.contains(&node)) {
        rewriter.copy(node);
      }
      continue;
    }
    const Node& norm = *found->second;
    const bool is_left = node.inputs[Binary::Left] == norm.output();
    const std::optional<float> factor = factor_after(flow, node.output());
    const Node& last = factor ? *flow.sole_reader(node.output()) : node;
    absorbed.insert(&last);
    const ResidualNorm op = {std::get<Norm>(norm.op).epsilon, factor.value_or(1)};
    const std::vector<ValueId> inputs = {
        rewriter[norm.inputs[Norm::X]], rewriter[norm.inputs[Norm::Scale]],
        rewriter[node.inputs[is_left ? Binary::Right : Binary::Left]]};
    rewriter.replace(last.output(), rewriter.emit(node, op, inputs).output());
  }
  return rewriter.finish();
}

}  // namespace idaten::passes
