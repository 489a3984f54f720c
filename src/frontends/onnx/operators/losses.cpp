// ONNX's classification losses.
#include <optional>

#include "frontends/onnx/node.h"

namespace idaten::frontends::onnx {
namespace {

Value negative_log_likelihood(const Node& node, Value log_probabilities) {
  Value labels = cast(node.input(1), DType::I64);
  const Value zero = scalar_like(log_probabilities, 0);
  const auto* ignore_index = node.find<int64_t>("ignore_index");
  const Value ignored =
      ignore_index != nullptr ? equal(labels, *ignore_index) : node.builder.scalar(DType::Bool, 0);
  labels = select(ignored, scalar_like(labels, 0), labels);
  const Value weights = node.optional_input(2) ? gather(widen(node.input(2)), labels)
                                               : expand(scalar_like(zero, 1), {extents(labels)});
  const Value picked =
      squeeze(emit(ir::GatherElements{1}, {log_probabilities, unsqueeze(labels, {1})}), {1});
  const Value losses = select(ignored, zero, unary(UnaryKind::Negate, picked) * weights);

  const auto total = [](Value x) { return emit(ir::Reduce{ReduceKind::Sum, false}, {x}); };
  const auto reduction = node.choice<std::optional<ReduceKind>>(
      "reduction", {{"mean", ReduceKind::Mean}, {"sum", ReduceKind::Sum}, {"none", std::nullopt}});
  Value loss = reduction ? total(losses) : losses;
  if (reduction == ReduceKind::Mean) {
    loss = loss / total(select(ignored, zero, weights));
  }
  return cast(loss, node.input(0).dtype());
}

Results map_negative_log_likelihood(const Node& node) {
  return negative_log_likelihood(node, widen(node.input(0)));
}

Results map_softmax_cross_entropy(const Node& node) {
  const Value log_probabilities = log_softmax(widen(node.input(0)), 1);
  return {negative_log_likelihood(node, log_probabilities),
          cast(log_probabilities, node.input(0).dtype())};
}

constexpr Mapping loss_table[] = {
    {"NegativeLogLikelihoodLoss", map_negative_log_likelihood},
    {"SoftmaxCrossEntropyLoss", map_softmax_cross_entropy},
};

}  // namespace

constinit const std::span<const Mapping> loss_mappings = loss_table;

}  // namespace idaten::frontends::onnx
