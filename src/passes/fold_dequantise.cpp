#include <algorithm>
#include <cmath>
#include <numeric>

#include "passes/code_tables.h"
#include "passes/codings.h"
#include "passes/passes.h"

namespace idaten::passes {
namespace {

using namespace ir;

// How far up a Quantise is moved, which bounds the recursion.
constexpr size_t most_hoists = 8;

// Quantisers fill or saturate the bias of a channel whose weights are tiny, and its sums could then
// wrap. `filters` is optional, and has the weights of one channel after another.
bool leaves_room_for_sums(std::span<const int64_t> biases, const Literal* filters,
                          std::span<const int64_t> zeros) {
  for (size_t channel = 0; channel < biases.size(); ++channel) {
    int64_t reach = std::abs(biases[channel]);
    if (reach < INT32_MAX / 2) {
      continue;
    }
    if (filters == nullptr || filters->type.shape[0] != biases.size()) {
      return false;
    }
    const TensorView weights = filters->view();
    const size_t length = weights.size() / biases.size();
    const int64_t zero = zeros.empty() ? 0 : zeros[channel % zeros.size()];
    for (size_t index = channel * length; index < (channel + 1) * length; ++index) {
      reach += UINT8_MAX * std::abs(weights.get<int64_t>(index) - zero);
    }
    if (reach > INT32_MAX) {
      return false;
    }
  }
  return true;
}

// Whether each element of the result is an element of the first input, or Pad's value.
bool only_picks(const Operator& op) {
  if (const auto* pool = std::get_if<Pool>(&op)) {
    return pool->kind == PoolKind::Maximum;
  }
  if (const auto* resize = std::get_if<Resize>(&op)) {
    return resize->interpolation == Interpolation::Nearest &&
           resize->coordinates != Coordinates::Crop;
  }
  return is_any_of<Reshape, Squeeze, Unsqueeze, Transpose, Slice, Expand, Gather, GatherElements,
                   GatherNd, Pad>(op);
}

// A node is added after those that it stands for, which are left without readers.
class DequantiseFolder {
 public:
  explicit DequantiseFolder(const Graph& source)
      : source_(source), flow_(source), rewriter_(source) {}

  Graph run() {
    for (const Node& old : flow_.nodes()) {
      Node node = {old.op, rewriter_.inputs_of(old), {}, old.name};
      if (const std::optional<ValueId> folded = fold(old, node)) {
        rewriter_.replace(old.output(), *folded);
        continue;
      }
      // Two operands with codes may yet become a Coded<Binary>.
      if (!is_any_of<Binary>(node.op) || !std::ranges::all_of(node.inputs, [&](ValueId id) {
            return dequantiser(id).has_value();
          })) {
        std::ranges::transform(node.inputs, node.inputs.begin(),
                               [&](ValueId id) { return evaluated_if_constant(id); });
      }
      note(rewriter_.emit(old, node.op, std::move(node.inputs)));
    }
    return rewriter_.finish();
  }

 private:
  const CodeTables::Table* note(const Node& added) {
    producers_[added.output()] = target_.nodes().size() - 1;
    return tables_.follow(added);
  }

  ValueId add(const Operator& op, std::vector<ValueId> inputs, const std::string& name) {
    const Node& added = target_.add_node(op, std::move(inputs), name);
    note(added);
    return added.output();
  }

  // A copy, which outlasts the target's growth.
  template <typename Op>
  std::optional<Node> producer(ValueId value) const {
    const auto found = producers_.find(value);
    return found != producers_.end() && is_any_of<Op>(target_.nodes()[found->second].op)
               ? std::optional(target_.nodes()[found->second])
               : std::nullopt;
  }
  std::optional<Node> dequantiser(ValueId value) const { return producer<Dequantise>(value); }

  ValueId evaluated_if_constant(ValueId value) {
    if (!evaluated_.contains(value)) {
      const std::optional<Node> node = dequantiser(value);
      auto constant = node ? dequantised_constant(target_, *node) : std::nullopt;
      if (!constant) {
        return value;
      }
      evaluated_[value] =
          target_.add_constant(target_.value(node->inputs[Scaled::X]).name, std::move(*constant));
    }
    return evaluated_[value];
  }

  std::optional<ValueId> fold(const Node& old, const Node& node) {
    if (is_any_of<Quantise>(old.op) && coding_of(source_, old)) {
      return quantised(node, old.inputs[Scaled::X], most_hoists);
    }
    if (is_binary(&old, BinaryKind::Add)) {
      return with_integer_bias(old, node);
    }
    const std::optional<Node> x = old.inputs.empty() ? std::nullopt : dequantiser(node.inputs[0]);
    if (!x) {
      return std::nullopt;
    }
    if (is_any_of<ShapeOf>(old.op)) {
      return add(old.op, {x->inputs[Scaled::X]}, old.name);
    }
    if (is_any_of<Convolution, MatMul>(old.op)) {
      return integer_layer(node, *x);
    }
    if (is_any_of<Concat>(old.op)) {
      return joined_codes(node, *x);
    }
    return only_picks(old.op) ? picked_codes(node, *x) : std::nullopt;
  }

  // What `quantise` makes of a value of the source. It moves up through views and Concat, to meet
  // the operators that can give codes themselves.
  ValueId quantised(const Node& quantise, ValueId old, size_t hoists) {
    if (const Node* before = flow_.sole_producer(old);
        before != nullptr && hoists > 0 &&
        is_any_of<Reshape, Squeeze, Unsqueeze, Transpose, Concat>(before->op)) {
      std::vector<ValueId> inputs = rewriter_.inputs_of(*before);
      for (size_t input = 0; input < (is_any_of<Concat>(before->op) ? inputs.size() : 1); ++input) {
        inputs[input] = quantised(quantise, before->inputs[input], hoists - 1);
      }
      return add(before->op, std::move(inputs), before->name);
    }
    std::vector<ValueId> inputs = quantise.inputs;
    inputs[Scaled::X] = evaluated_if_constant(rewriter_[old]);
    const Node& added = target_.add_node(quantise.op, std::move(inputs), quantise.name);
    const CodeTables::Table* table = note(added);
    if (table == nullptr) {
      return added.output();
    }
    return table->is_identity(target_)
               ? table->codes
               : add(LookUp{}, {table->codes, target_.add_constant({}, table->entries)},
                     quantise.name);
  }

  ValueId dequantised(Node like, ValueId codes) {
    like.inputs[Scaled::X] = codes;
    return add(like.op, std::move(like.inputs), like.name);
  }

  std::optional<ValueId> joined_codes(Node concat, const Node& first) {
    const std::optional<Coding> coding = coding_of(target_, first);
    for (ValueId& input : concat.inputs) {
      const std::optional<Node> part = dequantiser(input);
      const std::optional<Coding> own = part ? coding_of(target_, *part) : std::nullopt;
      if (!coding || !part || !own || !is_same(*own, *coding)) {
        return std::nullopt;
      }
      input = part->inputs[Scaled::X];
    }
    return dequantised(first, add(concat.op, std::move(concat.inputs), concat.name));
  }

  std::optional<ValueId> picked_codes(Node node, Node x) {
    const std::optional<Coding> coding = coding_of(target_, x);
    if (!coding && !follow_transpose(node, x)) {
      return std::nullopt;
    }
    if (const auto* pad = op_if<Pad>(&node); pad != nullptr && coding) {
      const ValueId fill = node.inputs[Pad::Value];
      if (pad->mode == PadMode::Constant && fill != absent &&
          scalar_beside(target_, fill, node.inputs[Pad::X]) != 0.0F) {
        return std::nullopt;
      }
      Literal zero(TensorType{coding->dtype, {}});
      zero.view().set(0, coding->zero);
      node.inputs[Pad::Value] = target_.add_constant({}, std::move(zero));
    }
    node.inputs[0] = x.inputs[Scaled::X];
    const ValueId codes = add(node.op, std::move(node.inputs), node.name);
    return dequantised(std::move(x), codes);
  }

  // Scales along an axis pass only through a Transpose, which moves that axis.
  bool follow_transpose(const Node& node, Node& x) const {
    const auto* transpose = op_if<Transpose>(&node);
    auto& op = std::get<Dequantise>(x.op);
    if (transpose == nullptr || transpose->permutation.empty() || op.block != 0) {
      return false;
    }
    const std::vector<size_t>& order = transpose->permutation;
    op.axis = std::ranges::find(order, (op.axis + order.size()) % order.size()) - order.begin();
    return true;
  }

  // Whether a Dequantise of bytes has scales that differ along this axis at most.
  bool varies_only_along(const Node& weight, size_t axis) const {
    const auto& op = std::get<Dequantise>(weight.op);
    const TensorType& type = target_.value(weight.inputs[Scaled::X]).type;
    const size_t rank = type.shape.rank();
    return is_byte(type.dtype) && rank >= 2 &&
           (is_uniform(target_, weight) || (op.block == 0 && (op.axis + rank) % rank == axis));
  }

  std::optional<ValueId> integer_layer(const Node& node, const Node& x) {
    const std::optional<Node> weight = dequantiser(node.inputs[1]);
    if (!weight || !is_uniform(target_, x) ||
        !is_byte(target_.value(x.inputs[Scaled::X]).type.dtype)) {
      return std::nullopt;
    }
    std::vector<ValueId> inputs(IntegerLayer::WeightZero + 1, absent);
    inputs[IntegerLayer::X] = x.inputs[Scaled::X];
    inputs[IntegerLayer::XScale] = x.inputs[Scaled::Scale];
    inputs[IntegerLayer::XZero] = x.inputs[Scaled::Zero];
    inputs[IntegerLayer::Weight] = weight->inputs[Scaled::X];
    inputs[IntegerLayer::WeightScale] = weight->inputs[Scaled::Scale];
    inputs[IntegerLayer::WeightZero] = weight->inputs[Scaled::Zero];

    const auto* convolution = op_if<Convolution>(&node);
    if (convolution == nullptr) {
      if (!varies_only_along(*weight, shape_of(target_, node.inputs[MatMul::Right]).rank() - 1)) {
        return std::nullopt;
      }
      inputs[IntegerLayer::Weight] = transposed_matrices(inputs[IntegerLayer::Weight], node.name);
      return add(IntegerLinear{}, std::move(inputs), node.name);
    }
    // The groups of a transposed convolution would share their scales.
    const size_t channel_axis = !convolution->transposed   ? 0
                                : convolution->groups == 1 ? 1
                                                           : dynamic;
    if (!varies_only_along(*weight, channel_axis) || !is_plain_layer(node)) {
      return std::nullopt;
    }
    const ValueId bias = node.inputs[Convolution::Bias];
    const std::optional<ValueId> codes = bias_codes(bias, inputs, !convolution->transposed);
    inputs[IntegerLayer::Bias] = codes ? *codes : evaluated_if_constant(bias);
    return add(IntegerConvolution{{}, *convolution}, std::move(inputs), node.name);
  }

  ValueId transposed_matrices(ValueId value, const std::string& name) {
    std::vector<size_t> order(shape_of(target_, value).rank());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[order.size() - 2], order.back());
    const std::optional<Node> before = producer<Transpose>(value);
    return before && std::get<Transpose>(before->op).permutation == order
               ? before->inputs[Transpose::X]
               : add(Transpose{order}, {value}, name);
  }

  // The codes of a bias whose steps are those of a layer's sums, which they can then join exactly.
  std::optional<ValueId> bias_codes(ValueId bias, const std::vector<ValueId>& layer,
                                    bool channels_first) const {
    const std::optional<Node> node = dequantiser(bias);
    if (!node || target_.value(node->inputs[Scaled::X]).type.dtype != DType::I32 ||
        shape_of(target_, bias).rank() != 1 || std::get<Dequantise>(node->op).block != 0) {
      return std::nullopt;
    }
    const auto floats = [&](ValueId id) {
      return id != absent && target_.value(id).stored ? target_.value(id).stored->to_floats()
                                                      : std::vector<float>();
    };
    const std::vector<float> own = floats(node->inputs[Scaled::Scale]);
    const std::vector<float> x = floats(layer[IntegerLayer::XScale]);
    const std::vector<float> weight = floats(layer[IntegerLayer::WeightScale]);
    const auto zeros = integers_of(target_, node->inputs[Scaled::Zero]);
    const auto codes = integers_of(target_, node->inputs[Scaled::X]);
    const auto weight_zeros = integers_of(target_, layer[IntegerLayer::WeightZero]);
    const Literal* filters = channels_first && weight_zeros
                                 ? target_.value(layer[IntegerLayer::Weight]).literal.get()
                                 : nullptr;
    if (own.empty() || x.size() != 1 || weight.empty() || !zeros ||
        std::ranges::count(*zeros, 0) != std::ssize(*zeros) || !codes ||
        !leaves_room_for_sums(*codes, filters, weight_zeros.value_or(*zeros))) {
      return std::nullopt;
    }
    for (size_t channel = 0; channel < std::max(own.size(), weight.size()); ++channel) {
      const float step = x[0] * weight[channel % weight.size()];
      if (std::abs(own[channel % own.size()] - step) > 1e-6F * std::abs(step)) {
        return std::nullopt;
      }
    }
    return node->inputs[Scaled::X];
  }

  std::optional<ValueId> with_integer_bias(const Node& old, const Node& sum) {
    for (const size_t side : {Binary::Left, Binary::Right}) {
      std::optional<Node> layer = producer<IntegerLinear>(sum.inputs[side]);
      if (!layer || flow_.uses(old.inputs[side]) != 1 || !is_plain_layer(*layer) ||
          layer->inputs[IntegerLayer::Bias] != absent) {
        continue;
      }
      const Shape& result = shape_of(target_, layer->output());
      const std::optional<ValueId> codes =
          bias_codes(sum.inputs[1 - side], layer->inputs,
                     shape_of(target_, layer->inputs[IntegerLayer::Weight]).rank() == 2);
      if (codes && result.rank() > 0 && result.back() != dynamic &&
          shape_of(target_, *codes) == Shape{result.back()}) {
        layer->inputs[IntegerLayer::Bias] = *codes;
        return add(layer->op, std::move(layer->inputs), layer->name);
      }
    }
    return std::nullopt;
  }

  const Graph& source_;
  Dataflow flow_;
  Rewriter rewriter_;
  Graph& target_ = rewriter_.target();
  CodeTables tables_{target_};
  std::map<ValueId, size_t> producers_;
  std::map<ValueId, ValueId> evaluated_;
};

}  // namespace

Graph fold_dequantise(const Graph& graph) {
  return DequantiseFolder(graph).run();
}

}  // namespace idaten::passes
