// Normal forms of small f32 expressions, so that a pattern need not list its spellings. They look
// only through values that have one use, and only a few nodes deep.
#pragma once

#include <array>
#include <vector>

#include "passes/dataflow.h"

namespace idaten::passes {

// coefficient * factors / divisors
struct Product {
  double coefficient = 1;
  std::vector<ir::ValueId> factors;
  std::vector<ir::ValueId> divisors;
};

// Of the result of a Multiply or a Divide, however many uses it has.
Product product_of(const Dataflow& flow, const ir::Node& node);

// At most cubic, with the constant term first. Any value is at least the polynomial x of itself.
struct Polynomial {
  using Coefficients = std::array<double, 4>;

  ir::ValueId variable = ir::absent;
  Coefficients coefficients = {0, 1};

  // Constants may have been typed with no more than these.
  static constexpr double five_digits = 2e-5;

  // The tolerance is relative.
  bool is_near(const Coefficients& wanted, double tolerance = five_digits) const;
};

Polynomial polynomial_of(const Dataflow& flow, ir::ValueId value);

}  // namespace idaten::passes
