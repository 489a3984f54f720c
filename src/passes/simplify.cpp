#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>

#include "base/error.h"
#include "ir/builder.h"
#include "passes/constant_folder.h"
#include "passes/extents.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace idaten::passes {
namespace {

using namespace ir;
using Key = std::vector<size_t>;

// Equal for nodes that compute the same. Empty for the operators that exporters do not repeat.
Key key_of(const Node& node) {
  Key key = {node.op.index(), node.inputs.size()};
  key.insert(key.end(), node.inputs.begin(), node.inputs.end());
  const auto with = [&](auto... attributes) {
    (key.push_back(static_cast<size_t>(attributes)), ...);
    return std::move(key);
  };
  if (const auto* op = op_if<Unary>(&node)) {
    const auto [kind, alpha, beta] = op->function;
    return with(kind, std::bit_cast<uint32_t>(alpha), std::bit_cast<uint32_t>(beta));
  }
  if (const auto* op = op_if<Binary>(&node)) {
    if (op->kind == BinaryKind::Add || op->kind == BinaryKind::Multiply) {
      std::sort(key.end() - 2, key.end());
    }
    return with(op->kind);
  }
  if (const auto* op = op_if<Transpose>(&node)) {
    key.insert(key.end(), op->permutation.begin(), op->permutation.end());
    return key;
  }
  if (const auto* op = op_if<Reduce>(&node)) {
    return with(op->kind, op->keep_axes, op->no_axes_means_none);
  }
  return std::visit(
      [&]<typename Op>(const Op& op) {
        if constexpr (std::is_empty_v<Op> && !std::is_same_v<Op, Reseed>) {
          return with();
        } else if constexpr (std::is_same_v<Op, Cast>) {
          return with(op.dtype);
        } else if constexpr (std::is_same_v<Op, Quantise>) {
          return with(op.axis, op.block, op.dtype);
        } else if constexpr (std::is_same_v<Op, Dequantise>) {
          return with(op.axis, op.block);
        } else if constexpr (std::is_same_v<Op, QuantiseToRange>) {
          return with(op.dtype, op.first_axis, op.symmetric);
        } else if constexpr (std::is_same_v<Op, Reshape>) {
          return with(op.allow_zero);
        } else if constexpr (std::is_same_v<Op, Pad>) {
          return with(op.mode);
        } else if constexpr (std::is_same_v<Op, Concat> || std::is_same_v<Op, Gather>) {
          return with(op.axis);
        } else {
          return Key();
        }
      },
      node.op);
}

// The function of x that `x KIND scalar`, or `scalar KIND x`, is.
std::optional<UnaryFunction> as_function(BinaryKind kind, float scalar, bool scalar_is_right) {
  using enum BinaryKind;
  if ((kind == Maximum || kind == Minimum) && !std::isnan(scalar)) {
    return UnaryFunction{UnaryKind::Clamp, kind == Maximum ? scalar : -INFINITY,
                         kind == Minimum ? scalar : INFINITY};
  }
  if (scalar == 1 && (kind == Multiply || (scalar_is_right && (kind == Divide || kind == Pow)))) {
    return UnaryFunction{UnaryKind::Identity};
  }
  constexpr std::pair<float, UnaryKind> powers[] = {{2, UnaryKind::Square},
                                                    {0.5F, UnaryKind::Sqrt},
                                                    {-0.5F, UnaryKind::Rsqrt},
                                                    {-1, UnaryKind::Reciprocal}};
  for (const auto& [exponent, function] : powers) {
    if (kind == Pow && scalar_is_right && scalar == exponent) {
      return UnaryFunction{function};
    }
  }
  return std::nullopt;
}

// Each rule sees a node whose inputs are simplified already, so one walk is enough.
class Simplifier {
 public:
  explicit Simplifier(const Graph& source) : flow_(source), rewriter_(source) {}

  Graph run() {
    for (const Node& old : flow_.nodes()) {
      Node node = {old.op, rewriter_.inputs_of(old), {}, old.name};
      for (ValueId& input : node.inputs) {
        input = folder_.canonical(input);
      }
      respell(node);
      const std::vector<ValueId> results = add_once(std::move(node));
      for (size_t index = 0; index < results.size(); ++index) {
        rewriter_.replace(old.outputs[index], results[index]);
      }
    }
    return rewriter_.finish();
  }

 private:
  const Node* producer(ValueId value) const {
    const auto found = producers_.find(value);
    return found == producers_.end() ? nullptr : &target_.nodes()[found->second];
  }

  void respell(Node& node) {
    if (is_any_of<Binary>(node.op)) {
      respell_binary(node);
    }
    if (is_unary(&node, UnaryKind::Clamp)) {
      join_clamps(node);
    } else if (is_any_of<Transpose>(node.op)) {
      join_transposes(node);
    } else if (is_any_of<MatMul>(node.op)) {
      const ValueInfo& right = target_.value(node.inputs[MatMul::Right]);
      if (is_float_weight(right) && right.type.shape.rank() == 2 &&
          right.type.shape.elements() != 0) {
        node.op = Linear{};
        node.inputs[Linear::Weight] = folder_.transposed(node.inputs[MatMul::Right]);
      }
    }
  }

  void respell_binary(Node& node) const {
    const BinaryKind kind = std::get<Binary>(node.op).kind;
    for (const size_t side : {Binary::Right, Binary::Left}) {
      const ValueId x = node.inputs[1 - side];
      std::optional<UnaryFunction> function;
      if (const std::optional<float> scalar = scalar_operand(target_, node, side)) {
        function = as_function(kind, *scalar, side == Binary::Right);
      } else if (kind == BinaryKind::Multiply && node.inputs[side] == x &&
                 target_.value(x).type.dtype == DType::F32) {
        function = UnaryFunction{UnaryKind::Square};
      }
      if (function) {
        node.op = Unary{*function};
        node.inputs = {x};
        return;
      }
    }
  }

  void join_clamps(Node& node) const {
    const Node* before = producer(node.inputs[Unary::X]);
    if (!is_unary(before, UnaryKind::Clamp)) {
      return;
    }
    const UnaryFunction first = std::get<Unary>(before->op).function;
    UnaryFunction& second = std::get<Unary>(node.op).function;
    if (first.alpha <= first.beta && second.alpha <= second.beta) {
      second = {UnaryKind::Clamp, std::clamp(first.alpha, second.alpha, second.beta),
                std::clamp(first.beta, second.alpha, second.beta)};
      node.inputs = before->inputs;
    }
  }

  void join_transposes(Node& node) const {
    std::vector<size_t>& permutation = std::get<Transpose>(node.op).permutation;
    if (permutation.empty()) {
      permutation.resize(shape_of(target_, node.inputs[Transpose::X]).rank());
      std::iota(permutation.rbegin(), permutation.rend(), 0);
    }
    const Node* before = producer(node.inputs[Transpose::X]);
    const auto* first = op_if<Transpose>(before);
    if (first != nullptr && first->permutation.size() == permutation.size() &&
        std::ranges::is_permutation(first->permutation, permutation)) {
      for (size_t& axis : permutation) {
        axis = first->permutation[axis];
      }
      node.inputs = before->inputs;
      if (permutation.empty()) {
        node.op = Unary{};
      }
    }
  }

  std::vector<ValueId> add_once(Node node) {
    Key key = key_of(node);
    if (key.empty()) {
      return add(std::move(node));
    }
    const auto [entry, is_new] = known_.try_emplace(std::move(key));
    if (is_new) {
      entry->second = add(std::move(node));
    }
    return entry->second;
  }

  // Adding the node first gives its results their types. If they are replaced, it is dead.
  std::vector<ValueId> add(Node proposed) {
    const Node& node =
        target_.add_node(proposed.op, std::move(proposed.inputs), std::move(proposed.name));
    extents_.update();
    if (is_identity(node)) {
      return {node.inputs[0]};
    }
    if (std::optional<std::vector<ValueId>> folded = folder_.fold(node)) {
      return std::move(*folded);
    }
    if (const std::optional<ValueId> known = from_known_elements(node.output())) {
      return {*known};
    }
    if (const std::optional<std::vector<int64_t>> extents = constant_extents(node)) {
      const ValueId list = folder_.canonical(integers(target_, *extents).id);
      if (list != node.inputs[Reshape::Extents]) {
        return add_once({Reshape{}, {node.inputs[Reshape::X], list}, {}, node.name});
      }
    }
    producers_[node.output()] = target_.nodes().size() - 1;
    return node.outputs;
  }

  bool is_identity(const Node& node) const {
    const auto all_equal = [&](size_t input, int64_t wanted) {
      const auto list = integers_of(target_, node.inputs[input]);
      return list && std::ranges::count(*list, wanted) == std::ssize(*list);
    };
    if (const auto* cast = op_if<Cast>(&node)) {
      return cast->dtype == target_.value(node.inputs[Cast::X]).type.dtype;
    }
    if (const auto* transpose = op_if<Transpose>(&node)) {
      return !transpose->permutation.empty() && std::ranges::is_sorted(transpose->permutation);
    }
    if (is_any_of<Reshape, Expand>(node.op) ||
        (is_any_of<Slice>(node.op) && all_equal(Slice::Steps, 1))) {
      return extents_.same_shape(node.inputs[0], node.output());
    }
    return is_unary(&node, UnaryKind::Identity) ||
           (is_any_of<Concat>(node.op) && node.inputs.size() == 1) ||
           (is_any_of<Pad>(node.op) && all_equal(Pad::Amounts, 0));
  }

  // Such as the fixed extents that are picked from a partly dynamic shape.
  std::optional<ValueId> from_known_elements(ValueId value) {
    const Extents::Elements& elements = extents_.elements(value);
    if (elements.empty() || std::ranges::any_of(elements, [](const auto& element) {
          return !element || element->is_symbol;
        })) {
      return std::nullopt;
    }
    Literal literal(target_.value(value).type);
    for (size_t index = 0; index < elements.size(); ++index) {
      literal.view().set(index, elements[index]->value);
    }
    return folder_.canonical(target_.add_constant({}, std::move(literal)));
  }

  // Extents for a Reshape that tell the shape rules more than its own do, and need no ShapeOf.
  std::optional<std::vector<int64_t>> constant_extents(const Node& node) const {
    const Shape& shape = shape_of(target_, node.output());
    if (!is_any_of<Reshape>(node.op) || !shape.is_ranked()) {
      return std::nullopt;
    }
    const Extents::List& x = extents_.of(node.inputs[Reshape::X]);
    bool tells_more = !target_.value(node.inputs[Reshape::Extents]).is_constant();
    std::vector<int64_t> list;
    for (const Extent extent : extents_.of(node.output())) {
      const size_t axis = list.size();
      if (!extent.is_symbol && extent.value <= 0) {
        return std::nullopt;
      }
      tells_more = tells_more || (!extent.is_symbol && shape[axis] == dynamic);
      list.push_back(!extent.is_symbol                      ? extent.value
                     : axis < x.size() && x[axis] == extent ? 0
                                                            : -1);
    }
    // Beside a kept extent that turns out to be zero, a -1 could stand for anything.
    const auto open = std::ranges::count(list, -1);
    const bool is_determined = open == 0 || (open == 1 && std::ranges::count(list, 0) == 0);
    return tells_more && is_determined ? std::optional(list) : std::nullopt;
  }

  Dataflow flow_;
  Rewriter rewriter_;
  Graph& target_ = rewriter_.target();
  Extents extents_{target_};
  ConstantFolder folder_{target_};
  std::map<Key, std::vector<ValueId>> known_;
  std::map<ValueId, size_t> producers_;
};

}  // namespace

Graph simplify(const Graph& graph) {
  try {
    return Simplifier(graph).run();
  } catch (const Error& error) {
    // Folding can show that a node's shapes never fit. The graph may be a branch that never runs.
    if (error.code() != ErrorCode::InvalidArgument) {
      throw;
    }
    return graph;
  }
}

}  // namespace idaten::passes
