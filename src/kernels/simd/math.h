// The activations that products inline in their stores. docs/operators.md lists their errors.
// Unless they are called a series, coefficients are minimax fits, rounded to float one by one.
#pragma once

#include "base/functions.h"
#include "kernels/simd/simd.h"

namespace idaten::kernels::IDATEN_ISA {

inline constexpr float infinity = __builtin_inff();
inline constexpr uint32_t sign_bit = 0x80000000;

IDATEN_INLINE F32 absolute(F32 x) {
  return bits_as<F32>(bits_as<U32>(x) & ~sign_bit);
}

IDATEN_INLINE F32 copy_sign(F32 magnitude, F32 sign) {
  return bits_as<F32>(bits_as<U32>(absolute(magnitude)) | (bits_as<U32>(sign) & sign_bit));
}

// These three keep NaN, and take bounds that are not NaN. An ISA may have its own first two.
template <typename Vector>
IDATEN_INLINE Vector at_least(Vector bound, Vector x) {
  return larger(bound, x);
}

template <typename Vector>
IDATEN_INLINE Vector at_most(Vector bound, Vector x) {
  return smaller(bound, x);
}

IDATEN_INLINE F32 clamp(F32 x, float low, float high) {
  return at_most(broadcast(high), at_least(broadcast(low), x));
}

// The highest power's coefficient comes first.
template <typename... Floats>
IDATEN_INLINE F32 polynomial(F32 x, float leading, Floats... others) {
  F32 sum = broadcast(leading);
  ((sum = multiply_add(sum, x, broadcast(others))), ...);
  return sum;
}

// 2^n, given n + rounding_shift for -126 <= n <= 127. For n = -127 it is zero.
IDATEN_INLINE F32 power_of_two(F32 shifted) {
  return bits_as<F32>((bits_as<U32>(shifted) + 127) << 23);
}

// x = n ln 2 + rest, with |rest| <= ln 2 / 2.
struct Octaves {
  F32 shifted;  // n + rounding_shift
  F32 rest;
};

IDATEN_INLINE Octaves split_octaves(F32 x) {
  const F32 shifted = multiply_add(x, broadcast(1.44269504F), broadcast(rounding_shift));
  const F32 power = shifted - rounding_shift;
  // ln 2 in two parts, the first short enough that its product with `power` is exact.
  const F32 rest = multiply_add(power, broadcast(-0x1.62e4p-1F), x);
  return {shifted, multiply_add(power, broadcast(-0x1.7f7d1cp-20F), rest)};
}

// Exactly 0 below -87, so masked scores weigh nothing; saturates at exp(88); keeps NaN.
IDATEN_INLINE F32 exponential(F32 x) {
  const auto [shifted, rest] = split_octaves(at_most(broadcast(88.0F), x));
  // The first term left out of the series is below 1.2e-7.
  const F32 series =
      polynomial(rest, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F);
  return x < -87.0F ? F32{} : series * power_of_two(shifted);
}

// exp(x) - 1, for |x| <= ln 2 / 2.
IDATEN_INLINE F32 growth_near_zero(F32 x) {
  return multiply_add(
      x * x, polynomial(x, 0.0013940652F, 0.008366403F, 0.041666403F, 0.16666545F, 0.5F), x);
}

// exp(x) - 1, for x <= 0.
IDATEN_INLINE F32 exponential_minus_one(F32 x) {
  const auto [shifted, rest] = split_octaves(at_least(broadcast(-20.0F), x));
  const F32 scale = power_of_two(shifted);
  return multiply_add(scale, growth_near_zero(rest), scale - 1.0F);
}

// factor * sigmoid(x). The exponential never grows, so the lower tail ends at exactly zero.
IDATEN_INLINE F32 times_sigmoid(F32 factor, F32 x) {
  const F32 decay = exponential(-absolute(x));
  return (x < 0.0F ? factor * decay : factor) / (1.0F + decay);
}

IDATEN_INLINE F32 hyperbolic_tangent(F32 x) {
  const F32 growth = exponential_minus_one(-2.0F * absolute(x));
  return copy_sign(growth / (growth + 2.0F), x);
}

// 2^x for x <= 0, and zero from -127 down.
IDATEN_INLINE F32 binary_exponential(F32 x) {
  const F32 bounded = at_least(broadcast(-127.0F), x);
  const F32 shifted = bounded + rounding_shift;
  const F32 rest = bounded - (shifted - rounding_shift);
  return power_of_two(shifted) *
         polynomial(rest, 0.0013269406F, 0.009671294F, 0.055507112F, 0.24022247F, 0.693147F, 1.0F);
}

// max(x, 0) - |x| P(Z > |x|). The normal tail's logarithm is nearly a parabola, so one polynomial
// serves everywhere, with no division.
IDATEN_INLINE F32 gelu(F32 x) {
  const F32 distance = smaller(absolute(x), broadcast(11.0F));
  const F32 tail = binary_exponential(
      polynomial(distance, -1.8644893e-06F, 2.8318844e-05F, -0.0001365725F, -0.00024894002F,
                 0.0071984692F, -0.052581232F, -0.45918286F, -1.151108F, -0.99999994F));
  return multiply_add(-distance, tail, at_least(F32{}, x));
}

IDATEN_INLINE F32 hard_sigmoid(F32 x, float slope, float offset) {
  return clamp(polynomial(x, slope, offset), 0.0F, 1.0F);
}

// Of the functions that an Epilogue may have.
IDATEN_INLINE F32 activate(const UnaryFunction& function, F32 x) {
  switch (function.kind) {
    case UnaryKind::Clamp:
      return clamp(x, function.alpha, function.beta);
    case UnaryKind::Gelu:
      return gelu(x);
    case UnaryKind::GeluTanh: {
      constexpr float linear = 1.59576912F;  // 2 sqrt(2 / pi)
      return times_sigmoid(x, x * polynomial(x * x, linear * 0.044715F, linear));
    }
    case UnaryKind::HardSigmoid:
      return hard_sigmoid(x, function.alpha, function.beta);
    case UnaryKind::HardSwish:
      return x * hard_sigmoid(x, 1.0F / 6, 0.5F);
    case UnaryKind::LeakyRelu:
      return x > 0.0F ? x : function.alpha * x;
    case UnaryKind::Sigmoid:
      return times_sigmoid(broadcast(1.0F), x);
    case UnaryKind::Silu:
      return times_sigmoid(x, x);
    case UnaryKind::Tanh:
      return hyperbolic_tangent(x);
    default:
      return x;
  }
}

}  // namespace idaten::kernels::IDATEN_ISA
