#include "passes/algebra.h"

#include <algorithm>
#include <cmath>

namespace idaten::passes {
namespace {

using namespace ir;

constexpr size_t product_depth = 3;
constexpr size_t polynomial_depth = 6;

void collect(const Dataflow& flow, const Node& node, bool inverted, size_t depth,
             Product& product) {
  const bool is_reciprocal = is_unary(&node, UnaryKind::Reciprocal);
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    const bool divides = inverted != (is_reciprocal || (input == Binary::Right &&
                                                        is_binary(&node, BinaryKind::Divide)));
    const Node* inner = depth > 0 ? flow.sole_producer(node.inputs[input]) : nullptr;
    if (const auto scalar =
            is_reciprocal ? std::nullopt : scalar_operand(flow.graph(), node, input)) {
      product.coefficient *= divides ? 1.0 / *scalar : *scalar;
    } else if (is_binary(inner, BinaryKind::Multiply) || is_binary(inner, BinaryKind::Divide) ||
               is_unary(inner, UnaryKind::Reciprocal)) {
      collect(flow, *inner, divides, depth - 1, product);
    } else {
      (divides ? product.divisors : product.factors).push_back(node.inputs[input]);
    }
  }
}

Polynomial number(double value) {
  return {absent, {value}};
}

// A number has no variable, and goes with any.
std::optional<Polynomial> zero_for(const Polynomial& left, const Polynomial& right) {
  if (left.variable != right.variable && left.variable != absent && right.variable != absent) {
    return std::nullopt;
  }
  return Polynomial{left.variable == absent ? right.variable : left.variable, {}};
}

std::optional<Polynomial> add(const Polynomial& left, const Polynomial& right, double sign) {
  std::optional<Polynomial> sum = zero_for(left, right);
  for (size_t power = 0; sum && power < left.coefficients.size(); ++power) {
    sum->coefficients[power] = left.coefficients[power] + sign * right.coefficients[power];
  }
  return sum;
}

std::optional<Polynomial> multiply(const Polynomial& left, const Polynomial& right) {
  std::optional<Polynomial> product = zero_for(left, right);
  const size_t terms = left.coefficients.size();
  for (size_t first = 0; product && first < terms; ++first) {
    for (size_t second = 0; second < terms; ++second) {
      const double term = left.coefficients[first] * right.coefficients[second];
      if (first + second < terms) {
        product->coefficients[first + second] += term;
      } else if (term != 0) {
        return std::nullopt;
      }
    }
  }
  return product;
}

Polynomial expand(const Dataflow& flow, ValueId value, size_t depth);

std::optional<Polynomial> expand_node(const Dataflow& flow, const Node& node, size_t depth) {
  if (is_unary(&node, UnaryKind::Square) || is_unary(&node, UnaryKind::Negate)) {
    const Polynomial x = expand(flow, node.inputs[Unary::X], depth);
    return multiply(x, is_unary(&node, UnaryKind::Square) ? x : number(-1));
  }
  const auto* binary = op_if<Binary>(&node);
  if (binary == nullptr) {
    return std::nullopt;
  }
  const auto operand = [&](size_t input) {
    const std::optional<float> scalar = scalar_operand(flow.graph(), node, input);
    return scalar ? number(*scalar) : expand(flow, node.inputs[input], depth);
  };
  const Polynomial left = operand(Binary::Left);
  const Polynomial right = operand(Binary::Right);
  const std::optional<float> scalar = scalar_operand(flow.graph(), node, Binary::Right);
  switch (binary->kind) {
    case BinaryKind::Add:
      return add(left, right, 1);
    case BinaryKind::Subtract:
      return add(left, right, -1);
    case BinaryKind::Multiply:
      return multiply(left, right);
    case BinaryKind::Divide:
      return scalar ? multiply(left, number(1.0 / *scalar)) : std::nullopt;
    case BinaryKind::Pow: {
      const std::optional<Polynomial> square = scalar == 3.0F ? multiply(left, left) : std::nullopt;
      return square ? multiply(*square, left) : std::nullopt;
    }
    default:
      return std::nullopt;
  }
}

Polynomial expand(const Dataflow& flow, ValueId value, size_t depth) {
  const Node* node = depth > 0 ? flow.sole_producer(value) : nullptr;
  const std::optional<Polynomial> expanded =
      node != nullptr ? expand_node(flow, *node, depth - 1) : std::nullopt;
  return expanded && expanded->variable != absent ? *expanded : Polynomial{value};
}

}  // namespace

Product product_of(const Dataflow& flow, const Node& node) {
  Product product;
  collect(flow, node, false, product_depth, product);
  return product;
}

bool Polynomial::is_near(const Coefficients& wanted, double tolerance) const {
  return std::ranges::equal(coefficients, wanted, [=](double actual, double exact) {
    return std::abs(actual - exact) <= tolerance * std::abs(exact);
  });
}

Polynomial polynomial_of(const Dataflow& flow, ValueId value) {
  return expand(flow, value, polynomial_depth);
}

}  // namespace idaten::passes
