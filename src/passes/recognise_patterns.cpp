#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/attention_mask.h"
#include "ir/builder.h"
#include "passes/algebra.h"
#include "passes/narrow_floats.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace idaten::passes {
namespace {

using namespace ir;

// An activation as x * outer(gate(inner(x))), or as x divided by that, for two polynomials.
struct GatedForm {
  UnaryKind activation;
  Polynomial::Coefficients outer;
  UnaryFunction gate;
  Polynomial::Coefficients inner;
  bool divides = false;
};

constexpr double tanh_slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr GatedForm gated_forms[] = {
    {UnaryKind::Gelu, {0.5, 0.5}, {UnaryKind::Erf}, {0, 1 / std::numbers::sqrt2}},
    {UnaryKind::GeluTanh, {0.5, 0.5}, {UnaryKind::Tanh}, {0, tanh_slope, 0, 0.044715 * tanh_slope}},
    {UnaryKind::Silu, {0, 1}, {UnaryKind::Sigmoid}, {0, 1}},
    {UnaryKind::Silu, {1, 1}, {UnaryKind::Exp}, {0, -1}, true},
    {UnaryKind::HardSwish, {0, 1}, {UnaryKind::HardSigmoid, 1.0F / 6, 0.5F}, {0, 1}},
    {UnaryKind::HardSwish, {0, 1.0 / 6}, {UnaryKind::Clamp, 0, 6}, {3, 1}},
    {UnaryKind::HardSwish, {0, 1}, {UnaryKind::Clamp, 0, 1}, {0.5, 1.0 / 6}},
};

// A coefficient of an activation may be the product of two constants that were rounded to a dtype.
double tolerance_of(DType dtype) {
  return dtype == DType::BF16 ? 0x1p-7 : dtype == DType::F16 ? 0x1p-10 : Polynomial::five_digits;
}

// Each pattern is matched backwards from its last node. Its other nodes are left without readers.
class Recogniser {
 public:
  explicit Recogniser(const Graph& source) : source_(source), flow_(source), rewriter_(source) {}

  Graph run() {
    for (const Node& node : flow_.nodes()) {
      if (!recognise(node)) {
        rewriter_.copy(node);
      }
    }
    return rewriter_.finish();
  }

 private:
  bool recognise(const Node& node) {
    const DType dtype = source_.value(node.output()).type.dtype;
    if (dtype != DType::F32 && !is_narrow_float(dtype)) {
      return false;
    }
    if (is_binary(&node, BinaryKind::Multiply) || is_binary(&node, BinaryKind::Divide)) {
      const Product product = product_of(flow_, node);
      return recognise_activation(node, product) || recognise_norm(node, product);
    }
    return dtype == DType::F32 && is_any_of<MatMul>(node.op) && recognise_attention(node);
  }

  bool has_form(const GatedForm& form, ValueId x, const Polynomial& outer) const {
    const Node* gate = flow_.sole_producer(outer.variable);
    if (!is_unary(gate, form.gate.kind) || !outer.is_near(form.outer, tolerance_)) {
      return false;
    }
    const UnaryFunction function = std::get<Unary>(gate->op).function;
    const Polynomial inner = polynomial_of(flow_, gate->inputs[Unary::X]);
    return Polynomial{x, {function.alpha, function.beta}}.is_near({form.gate.alpha, form.gate.beta},
                                                                  tolerance_) &&
           inner.variable == x && inner.is_near(form.inner, tolerance_);
  }

  bool recognise_activation(const Node& node, const Product& product) {
    if (product.factors.empty() || product.factors.size() + product.divisors.size() != 2) {
      return false;
    }
    const bool divides = !product.divisors.empty();
    for (size_t place = 0; place < product.factors.size(); ++place) {
      const ValueId x = product.factors[place];
      Polynomial outer =
          polynomial_of(flow_, divides ? product.divisors[0] : product.factors[1 - place]);
      for (double& coefficient : outer.coefficients) {
        coefficient *= divides ? 1 / product.coefficient : product.coefficient;
      }
      for (const GatedForm& form : gated_forms) {
        if (form.divides == divides && has_form(form, x, outer)) {
          rewriter_.emit(node, Unary{{form.activation}}, {rewriter_[x]});
          return true;
        }
      }
    }
    return false;
  }

  bool is_last_axis(ValueId x, int64_t axis) const {
    return axis == -1 || axis + 1 == static_cast<int64_t>(shape_of(source_, x).rank());
  }

  // The value is this one's mean along the last axis, plus the offset.
  struct Mean {
    ValueId x;
    double offset;
  };

  std::optional<Mean> as_mean(ValueId value) const {
    const Polynomial affine = polynomial_of(flow_, value);
    const Node* node = flow_.producer(affine.variable);
    const auto* reduce = op_if<Reduce>(node);
    if (reduce == nullptr || !reduce->keep_axes) {
      return std::nullopt;
    }
    const ValueId x = node->inputs[Reduce::X];
    const Shape& shape = shape_of(source_, x);
    const auto axes = integers_of(source_, node->inputs[Reduce::Axes]);
    const bool sums =
        reduce->kind == ReduceKind::Sum && shape.rank() > 0 && shape.back() != dynamic;
    const double offset = affine.coefficients[0];
    if ((reduce->kind != ReduceKind::Mean && !sums) || !axes || axes->size() != 1 ||
        !is_last_axis(x, axes->front()) ||
        !affine.is_near({offset, sums ? 1.0 / static_cast<double>(shape.back()) : 1})) {
      return std::nullopt;
    }
    return Mean{x, offset};
  }

  // The value that this one is the centred form of.
  std::optional<ValueId> before_centring(ValueId value) const {
    const Node* node = flow_.producer(value);
    if (!is_binary(node, BinaryKind::Subtract)) {
      return std::nullopt;
    }
    const std::optional<Mean> mean = as_mean(node->inputs[Binary::Right]);
    return mean && mean->x == node->inputs[Binary::Left] && mean->offset == 0
               ? std::optional(mean->x)
               : std::nullopt;
  }

  // x / sqrt(mean(x^2) + epsilon), perhaps times a constant. If x is centred, it is a layer norm.
  bool recognise_norm(const Node& node, Product product) {
    const auto take_root = [&](std::vector<ValueId>& values, UnaryKind kind) -> const Node* {
      const auto found = std::ranges::find_if(
          values, [&](ValueId value) { return is_unary(flow_.sole_producer(value), kind); });
      const Node* root = found == values.end() ? nullptr : flow_.producer(*found);
      if (root != nullptr) {
        values.erase(found);
      }
      return root;
    };
    const Node* root = product.divisors.empty() ? take_root(product.factors, UnaryKind::Rsqrt)
                                                : take_root(product.divisors, UnaryKind::Sqrt);
    const std::optional<Mean> mean =
        root != nullptr ? as_mean(root->inputs[Unary::X]) : std::nullopt;
    if (!mean) {
      return false;
    }
    const Node* square = flow_.sole_producer(mean->x);
    if (!is_unary(square, UnaryKind::Square) || !product.divisors.empty() ||
        product.coefficient != 1 || !(mean->offset >= 0)) {
      return false;
    }
    const ValueId x = square->inputs[Unary::X];
    std::vector<ValueId>& scales = product.factors;
    if (std::erase(scales, x) != 1 || scales.size() > 1 ||
        (scales.size() == 1 && !source_.value(scales[0]).is_constant())) {
      return false;
    }
    const std::optional<ValueId> uncentred = before_centring(x);
    const Norm norm = {.centred = uncentred.has_value(),
                       .epsilon = static_cast<float>(mean->offset)};
    const ValueId normalised =
        rewriter_.emit(node, norm, {rewriter_[uncentred.value_or(x)]}).output();
    if (!scales.empty()) {
      rewriter_.emit(node, Binary{BinaryKind::Multiply}, {normalised, rewriter_[scales[0]]});
    }
    return true;
  }

  // Moves a positive scalar factor of the value into `scale`, and returns the rest.
  ValueId unscaled(ValueId value, double& scale) const {
    const Polynomial linear = polynomial_of(flow_, value);
    const double factor = linear.coefficients[1];
    if (!std::isfinite(factor) || factor <= 0 || !linear.is_near({0, factor})) {
      return value;
    }
    scale *= factor;
    return linear.variable;
  }

  // The Softmax that makes attention weights, behind any guard that turns a row of NaN into zeros.
  const Node* softmax_of(ValueId weights) const {
    const Node* node = flow_.sole_producer(weights);
    if (op_if<Select>(node) != nullptr) {
      const Node* test = flow_.sole_producer(node->inputs[Select::Condition]);
      const ValueId guarded = node->inputs[Select::IfFalse];
      const bool guards = is_unary(test, UnaryKind::IsNan) && test->inputs[Unary::X] == guarded &&
                          scalar_beside(source_, node->inputs[Select::IfTrue], guarded) == 0.0F &&
                          flow_.uses(guarded) == 2;
      node = guards ? flow_.producer(guarded) : nullptr;
    }
    const auto* softmax = op_if<Softmax>(node);
    return softmax != nullptr && !softmax->logarithm && is_last_axis(node->output(), softmax->axis)
               ? node
               : nullptr;
  }

  struct Scores {
    ValueId queries;
    ValueId keys;
    double scale = 1;
  };

  std::optional<Scores> as_scores(ValueId value) const {
    Scores scores;
    const Node* node = flow_.sole_producer(unscaled(value, scores.scale));
    if (op_if<MatMul>(node) == nullptr) {
      return std::nullopt;
    }
    scores.queries = unscaled(node->inputs[MatMul::Left], scores.scale);
    scores.keys = unscaled(node->inputs[MatMul::Right], scores.scale);
    const bool are_matrices =
        shape_of(source_, scores.queries).rank() >= 2 && shape_of(source_, scores.keys).rank() >= 2;
    return are_matrices ? std::optional(scores) : std::nullopt;
  }

  // The scores within a sum with a mask, or a choice between them and a fill. Adds that mask.
  std::optional<Scores> as_masked_scores(const Node* node, ValueId& mask) {
    const bool fills = op_if<Select>(node) != nullptr;
    if (!fills && !is_binary(node, BinaryKind::Add)) {
      return std::nullopt;
    }
    const size_t last = node->inputs.size() - 1;
    for (const auto& [kept, other] : {std::pair(last - 1, last), std::pair(last, last - 1)}) {
      const std::optional<Scores> scores = as_scores(node->inputs[kept]);
      if (!scores ||
          (fills && !(scalar_beside(source_, node->inputs[other], node->inputs[kept]).value_or(0) <
                      absorbing_mask))) {
        continue;
      }
      mask = rewriter_[node->inputs[other]];
      if (fills) {
        std::vector<ValueId> inputs = rewriter_.inputs_of(*node);
        inputs[kept] = scalar(rewriter_.target(), DType::F32, 0).id;
        mask = rewriter_.target().add_node(Select{}, inputs, node->name).output();
      }
      return scores;
    }
    return std::nullopt;
  }

  bool recognise_attention(const Node& node) {
    const ValueId values = node.inputs[MatMul::Right];
    const Node* softmax = softmax_of(node.inputs[MatMul::Left]);
    if (softmax == nullptr || shape_of(source_, values).rank() < 2) {
      return false;
    }
    ValueId mask = absent;
    std::optional<Scores> scores = as_scores(softmax->inputs[Softmax::X]);
    if (!scores) {
      scores = as_masked_scores(flow_.sole_producer(softmax->inputs[Softmax::X]), mask);
    }
    if (!scores) {
      return false;
    }
    Graph& target = rewriter_.target();
    const DotProductAttention op = {static_cast<float>(scores->scale)};
    const Value result = {&target, rewriter_
                                       .emit(node, op,
                                             {rewriter_[scores->queries], rewriter_[scores->keys],
                                              rewriter_[values], mask})
                                       .output()};
    // A row that is masked with infinities throughout is NaN in the result too, which is smaller.
    const bool is_guarded = softmax->output() != node.inputs[MatMul::Left];
    if (is_guarded && mask != absent &&
        !has_finite_mask(flow_.producer(softmax->inputs[Softmax::X]))) {
      rewriter_.emit(
          node, Select{},
          {unary(UnaryKind::IsNan, result).id, scalar(target, DType::F32, 0).id, result.id});
    }
    return true;
  }

  // Whether masked scores are a sum with a choice between two finite numbers.
  bool has_finite_mask(const Node* masked) const {
    return is_binary(masked, BinaryKind::Add) &&
           std::ranges::any_of(masked->inputs, [&](ValueId mask) {
             const Node* choice = flow_.producer(mask);
             const auto is_finite = [&](size_t input) {
               return std::isfinite(
                   scalar_beside(source_, choice->inputs[input], mask).value_or(NAN));
             };
             return op_if<Select>(choice) != nullptr && is_finite(Select::IfTrue) &&
                    is_finite(Select::IfFalse);
           });
  }

  const Graph& source_;
  Dataflow flow_;
  Rewriter rewriter_;
  double tolerance_ = tolerance_of(coarsest_float(source_));
};

}  // namespace

Graph recognise_patterns(const Graph& graph) {
  return Recogniser(graph).run();
}

}  // namespace idaten::passes
