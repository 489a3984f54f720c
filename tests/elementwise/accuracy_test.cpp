// The error bounds of docs/operators.md. The reference's functions are libm's, in double.
#ifdef __MINGW32__
#include <quadmath.h>
#endif

#include <bit>
#include <cfloat>
#include <cmath>

#include "elementwise/trial.h"
#include "reference/functions.h"
#include "support/each_isa.h"

namespace idaten::testing {
namespace {

class Accuracy : public IsaTest {};

struct Bound {
  double ulps;
  double floor = 0;  // A smaller result is measured in the ULP of this.
};

std::vector<float> special_values() {
  std::vector<float> values;
  for (const float value :
       {0.0F, FLT_MIN, 0.25F, 0.5F, 0.99999994F, 1.0F, 1.5F, 2.0F, 2.5F, 3.0F, 88.7F, 88.8F,
        8388607.5F, 8388609.0F, 0x1p24F, FLT_MAX, INFINITY, NAN}) {
    values.insert(values.end(), {value, -value});
  }
  return values;
}

// Of every exponent, and many more where the functions bend.
std::vector<float> samples(Random& random) {
  constexpr size_t count = 20000;
  std::vector<float> values;
  for (size_t index = 0; index < count; ++index) {
    const auto value = std::bit_cast<float>(static_cast<uint32_t>(random.below(SIZE_MAX)));
    values.push_back(std::isnormal(value) ? value : 1);
  }
  for (const float bound : {2.0F, 8.0F, 100.0F}) {
    std::ranges::copy(random.floats(count, bound), std::back_inserter(values));
  }
  return values;
}

double error_in_ulps(float actual, double exact, double floor) {
  const auto rounded = static_cast<float>(exact);
  if (!std::isfinite(rounded) || !std::isfinite(actual)) {
    return actual == rounded || (std::isnan(actual) && std::isnan(exact)) ? 0 : INFINITY;
  }
  if (floor == 0 && actual == 0 && std::abs(exact) <= FLT_MIN) {
    return std::signbit(actual) == std::signbit(exact) ? 0 : INFINITY;
  }
  const int exponent = std::ilogb(std::max({std::abs(exact), floor, double{FLT_MIN}}));
  return std::ldexp(std::abs(actual - exact), FLT_MANT_DIG - 1 - exponent);
}

// Returns the place and the size of the largest error.
template <typename Exact>
std::pair<size_t, double> worst_error(Trial& trial, const Exact& exact, double floor) {
  const ir::Literal result = trial.run(1).front();
  const ir::TensorView view = result.view();
  std::pair<size_t, double> worst;
  for (size_t index = 0, size = view.size(); index < size; ++index) {
    const double error = error_in_ulps(view.as<float>()[index], exact(index), floor);
    worst = error > worst.second ? std::pair{index, error} : worst;
  }
  return worst;
}

double exact_unary(UnaryFunction function, double x) {
#ifdef __MINGW32__
  // MinGW's libm reduces an angle with the x87's 66 bits of pi, too few for a large one.
  if (function.kind == UnaryKind::Sin || function.kind == UnaryKind::Cos) {
    return static_cast<double>(function.kind == UnaryKind::Sin ? sinq(x) : cosq(x));
  }
#endif
  return reference::unary_element(function, x);
}

ir::Value given(Trial& trial, const std::vector<float>& values) {
  return trial.given(ir::TensorView::of({DType::F32, {values.size()}}, values.data()));
}

TEST_P(Accuracy, UnaryFunctionsKeepTheirBounds) {
  using enum UnaryKind;
  const std::pair<UnaryFunction, Bound> cases[] = {
      {{Abs}, {0}},
      {{Negate}, {0}},
      {{Sign}, {0}},
      {{Floor}, {0}},
      {{Ceil}, {0}},
      {{Round}, {0}},
      {{Truncate}, {0}},
      {{Clamp, -1, 6}, {0}},
      {{Square}, {0.5}},
      {{Sqrt}, {0.5}},
      {{Reciprocal}, {0.5}},
      {{LeakyRelu, 0.1F}, {0.5}},
      {{Rsqrt}, {1.5}},
      {{Cbrt}, {1}},
      {{Exp}, {1.5}},
      {{Log}, {1.5}},
      {{Sin}, {2}},
      {{Cos}, {2}},
      {{Erf}, {2, 1e-28}},
      {{Tanh}, {3}},
      {{Elu, 1.5F}, {2.5, 1e-28}},
      {{Softplus}, {3, 1e-28}},
      {{Sigmoid}, {5, 1e-28}},
      {{Silu}, {5, 1e-28}},
      {{Gelu}, {1.5, 1}},
      {{GeluTanh}, {2.5, 1}},
      {{HardSigmoid, 0.2F, 0.5F}, {1, 1}},
      {{HardSwish}, {2, 1}},
  };
  Random random;
  std::vector<float> x = samples(random);
  std::ranges::copy(special_values(), std::back_inserter(x));
  for (const auto& entry : cases) {
    const UnaryFunction function = entry.first;
    Trial trial(isa(), random);
    trial.add_output(ir::apply(ir::Unary{function}, {given(trial, x)}));
    const auto exact = [&](size_t index) {
      // The definition is 0 times infinity there; the kernel gives the limit.
      const bool is_limit = function.kind == Gelu && x[index] == -INFINITY;
      return is_limit ? 0 : exact_unary(function, x[index]);
    };
    const auto [index, error] = worst_error(trial, exact, entry.second.floor);
    EXPECT_LE(error, entry.second.ulps)
        << "function " << static_cast<int>(function.kind) << " of " << x[index];
  }
}

TEST_P(Accuracy, BinaryFunctionsKeepTheirBounds) {
  using enum BinaryKind;
  const std::pair<BinaryKind, Bound> cases[] = {{Add, {0.5}},
                                                {Subtract, {0.5}},
                                                {Multiply, {0.5}},
                                                {Divide, {0.5}},
                                                {Prelu, {0.5}},
                                                {Minimum, {0, FLT_MIN}},
                                                {Maximum, {0, FLT_MIN}},
                                                {CopySign, {0}},
                                                {SquaredDifference, {2.5}},
                                                {Remainder, {0.5, 1e-28}},
                                                {Modulus, {0.5, 1e-28}},
                                                {Pow, {1.5}},
                                                {Atan2, {3}}};
  Random random;
  std::vector<float> left = samples(random);
  std::vector<float> right = samples(random);
  // Bases near 1 with exponents large enough to magnify any error in their logarithms.
  for (const float offset : random.floats(10000, 0.4F)) {
    left.push_back(1 + offset);
    right.push_back(random.floats(1, 80)[0] / offset);
  }
  for (const float first : special_values()) {
    for (const float second : special_values()) {
      left.push_back(first);
      right.push_back(second);
    }
  }
  for (const auto& entry : cases) {
    const BinaryKind kind = entry.first;
    Trial trial(isa(), random);
    trial.add_output(ir::binary(kind, given(trial, left), given(trial, right)));
    const auto exact = [&](size_t index) {
      // RISC-V drops a NaN's sign as it widens it.
      const double second =
          std::copysign(double{right[index]}, std::signbit(right[index]) ? -1 : 1);
      return reference::binary_element(kind, double{left[index]}, second);
    };
    const auto [index, error] = worst_error(trial, exact, entry.second.floor);
    EXPECT_LE(error, entry.second.ulps)
        << "function " << static_cast<int>(kind) << " of " << left[index] << ", " << right[index];
  }
}

TEST_P(Accuracy, IntegerFunctionsAreExactAtTheEndsOfTheRange) {
  using enum BinaryKind;
  const std::vector<int32_t> values = {
      INT32_MIN, INT32_MIN + 1, -46341, -7, -1, 0, 1, 2, 7, 31, 32, 64, 16777217, INT32_MAX};
  Random random;
  Trial trial(isa(), random);
  const ir::Value left =
      trial.given(ir::TensorView::of({DType::I32, {values.size(), 1}}, values.data()));
  const ir::Value right =
      trial.given(ir::TensorView::of({DType::I32, {values.size()}}, values.data()));
  for (const BinaryKind kind :
       {Add, Subtract, Multiply, Divide, Minimum, Maximum, SquaredDifference, Modulus, Remainder,
        And, Or, Xor, ShiftLeft, ShiftRight, Equal, Less, LessOrEqual}) {
    trial.add_output(ir::binary(kind, left, right));
  }
  EXPECT_TRUE(trial.matches_reference());
}

TEST_P(Accuracy, CastsRoundAndSaturateAsTheReferenceDoes) {
  Random random;
  std::vector<float> values = samples(random);
  std::ranges::copy(special_values(), std::back_inserter(values));
  values.insert(values.end(), {65519.0F, 65520.0F, 0x1p-25F, 0x1.8p-24F, 0x1.002p0F, 0x1.01p0F,
                               0x1p31F, -0x1p31F});
  Trial trial(isa(), random);
  const ir::Value x = given(trial, values);
  for (const DType dtype : {DType::F16, DType::BF16, DType::I32}) {
    const ir::Value narrow = ir::apply(ir::Cast{dtype}, {x});
    trial.add_output(narrow);
    trial.add_output(ir::apply(ir::Cast{DType::F32}, {narrow}));
  }
  EXPECT_TRUE(trial.matches_reference());
}

INSTANTIATE_TEST_SUITE_P(, Accuracy, each_isa("elementwise"));

}  // namespace
}  // namespace idaten::testing
