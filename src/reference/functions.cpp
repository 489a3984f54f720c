#include "reference/functions.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "base/scalar.h"

namespace idaten::reference {
namespace {

// Unlike std::clamp it allows low > high, which gives high.
double clamp(double x, double low, double high) {
  return std::min(std::max(x, low), high);
}

double sigmoid(double x) {
  return 1 / (1 + std::exp(-x));
}

double modulus(double left, double right) {
  const double rest = std::fmod(left, right);
  if (rest == 0) {
    return std::copysign(0.0, right);
  }
  return (rest < 0) != (right < 0) ? rest + right : rest;
}

template <typename T>
bool is_negative(T x) {
  return std::cmp_less(x, 0);
}

template <typename T>
uint64_t magnitude(T x) {
  return is_negative(x) ? -static_cast<uint64_t>(x) : x;
}

template <typename T>
uint64_t power(T base, T exponent) {
  if (is_negative(exponent) && magnitude(base) != 1) {
    return 0;
  }
  uint64_t result = 1;
  uint64_t square = base;
  for (uint64_t bits = magnitude(exponent); bits != 0; bits >>= 1) {
    result *= (bits & 1) != 0 ? square : 1;
    square *= square;
  }
  return result;
}

// These two compute on unsigned bits, where overflow is defined.
template <typename T>
uint64_t integer_unary(const UnaryFunction& function, T x) {
  using enum UnaryKind;
  const uint64_t bits = x;
  switch (function.kind) {
    case Identity:
    case Floor:
    case Ceil:
    case Round:
    case Truncate:
      return bits;
    case Abs:
      return magnitude(x);
    case Negate:
      return -bits;
    case Square:
      return bits * bits;
    case Not:
      return ~bits;
    case Clamp:
      return std::min(std::max(x, convert_scalar<T>(function.alpha)),
                      convert_scalar<T>(function.beta));
    default:
      return convert_scalar<T>(unary_element(function, static_cast<double>(x)));
  }
}

template <typename T>
uint64_t integer_binary(BinaryKind kind, T left, T right) {
  using enum BinaryKind;
  const uint64_t a = left;
  const uint64_t b = right;
  const auto with_sign = [](uint64_t value, bool negative) { return negative ? -value : value; };
  const bool signs_differ = is_negative(left) != is_negative(right);
  switch (kind) {
    case Add:
      return a + b;
    case Subtract:
      return a - b;
    case Multiply:
      return a * b;
    case Divide:
      return b == 0 ? 0 : with_sign(magnitude(left) / magnitude(right), signs_differ);
    case Minimum:
      return std::min(left, right);
    case Maximum:
      return std::max(left, right);
    case SquaredDifference:
      return (a - b) * (a - b);
    case Prelu:
      return left > 0 ? a : a * b;
    case CopySign:
      return with_sign(a, signs_differ);
    case Pow:
      return power(left, right);
    case Modulus:
    case Remainder: {
      const uint64_t rest =
          b == 0 ? 0 : with_sign(magnitude(left) % magnitude(right), is_negative(left));
      return kind == Modulus && rest != 0 && signs_differ ? rest + b : rest;
    }
    case Atan2:
      return convert_scalar<T>(std::atan2(left, right));
    case And:
      return a & b;
    case Or:
      return a | b;
    case Xor:
      return a ^ b;
    case ShiftLeft:
      return b < 64 ? a << b : 0;
    case ShiftRight:
      return b < 64 ? left >> b : left >> 63 >> 1;
    case Equal:
      return left == right;
    case Less:
      return left < right;
    case LessOrEqual:
      return left <= right;
  }
  return 0;
}

}  // namespace

double unary_element(const UnaryFunction& function, double x) {
  using enum UnaryKind;
  using std::numbers::pi;
  using std::numbers::sqrt2;
  switch (function.kind) {
    case Identity:
    case Not:  // Its rule refuses floats.
      break;
    case Abs:
      return std::abs(x);
    case Negate:
      return -x;
    case Sign:
      return x > 0 ? 1 : x < 0 ? -1 : x;
    case Square:
      return x * x;
    case Sqrt:
      return std::sqrt(x);
    case Rsqrt:
      return 1 / std::sqrt(x);
    case Cbrt:
      return std::cbrt(x);
    case Reciprocal:
      return 1 / x;
    case Exp:
      return std::exp(x);
    case Log:
      return std::log(x);
    case Sin:
      return std::sin(x);
    case Cos:
      return std::cos(x);
    case Floor:
      return std::floor(x);
    case Ceil:
      return std::ceil(x);
    case Round:
      return std::nearbyint(x);
    case Truncate:
      return std::trunc(x);
    case Clamp:
      return clamp(x, function.alpha, function.beta);
    case Elu:
      return x > 0 ? x : function.alpha * std::expm1(x);
    case Erf:
      return std::erf(x);
    // Neither GELU is written with 1 + erf or 1 + tanh, which cancel for negative x.
    case Gelu:
      return x / 2 * std::erfc(-x / sqrt2);
    case GeluTanh:
      return x * sigmoid(std::sqrt(8 / pi) * (x + 0.044715 * x * x * x));
    case HardSigmoid:
      return clamp(function.alpha * x + function.beta, 0, 1);
    case HardSwish:
      return x * clamp(x / 6 + 0.5, 0, 1);
    case LeakyRelu:
      return x > 0 ? x : function.alpha * x;
    case Sigmoid:
      return sigmoid(x);
    case Silu:
      return x * sigmoid(x);
    case Softplus:
      return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    case Tanh:
      return std::tanh(x);
    case Tan:
      return std::tan(x);
    case Asin:
      return std::asin(x);
    case Acos:
      return std::acos(x);
    case Atan:
      return std::atan(x);
    case Sinh:
      return std::sinh(x);
    case Cosh:
      return std::cosh(x);
    case Asinh:
      return std::asinh(x);
    case Acosh:
      return std::acosh(x);
    case Atanh:
      return std::atanh(x);
    case IsNan:
      return std::isnan(x);
    case IsInf:
      return std::isinf(x);
  }
  return x;
}

int64_t unary_element(const UnaryFunction& function, int64_t x) {
  return static_cast<int64_t>(integer_unary(function, x));
}

uint64_t unary_element(const UnaryFunction& function, uint64_t x) {
  return integer_unary(function, x);
}

double binary_element(BinaryKind kind, double left, double right) {
  using enum BinaryKind;
  switch (kind) {
    case Add:
      return left + right;
    case Subtract:
      return left - right;
    case Multiply:
      return left * right;
    case Divide:
      return left / right;
    case Minimum:
      return std::isnan(right) ? right : std::min(left, right);
    case Maximum:
      return std::isnan(right) ? right : std::max(left, right);
    case SquaredDifference:
      return (left - right) * (left - right);
    case Prelu:
      return left > 0 ? left : left * right;
    case CopySign:
      return std::copysign(left, right);
    case Pow:
      return std::pow(left, right);
    case Modulus:
      return modulus(left, right);
    case Remainder:
      return std::fmod(left, right);
    case Atan2:
      return std::atan2(left, right);
    case Equal:
      return left == right;
    case Less:
      return left < right;
    case LessOrEqual:
      return left <= right;
    default:  // The rule refuses floats for the functions of bits.
      return 0;
  }
}

int64_t binary_element(BinaryKind kind, int64_t left, int64_t right) {
  return static_cast<int64_t>(integer_binary(kind, left, right));
}

uint64_t binary_element(BinaryKind kind, uint64_t left, uint64_t right) {
  return integer_binary(kind, left, right);
}

double clamped(const Epilogue& epilogue, double x) {
  return clamp(x, epilogue.low, epilogue.high);
}

void softmax(std::span<double> line, bool logarithm) {
  double largest = -HUGE_VAL;
  for (const double x : line) {
    largest = std::max(largest, x);
  }
  double total = 0;
  for (double& x : line) {
    const double weight = std::exp(x - largest);
    total += weight;
    x = logarithm ? x - largest : weight;
  }
  const double log_total = std::log(total);
  for (double& x : line) {
    x = logarithm ? x - log_total : x / total;
  }
}

}  // namespace idaten::reference
