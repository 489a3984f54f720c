// The elementary functions that no product inlines. docs/operators.md lists their errors.
// They count on denormals being flushed, as they are while a plan runs.
#pragma once

#include "kernels/simd/math.h"

namespace idaten::kernels::IDATEN_ISA {

// Only for arithmetic within a function: it is two registers wide, and g++ compares it lane by
// lane.
using F64 [[gnu::vector_size(2 * vector_bytes)]] = double;

inline constexpr float not_a_number = __builtin_nanf("");

IDATEN_INLINE I32 is_nan(F32 x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

// Both keep NaN.
IDATEN_INLINE F32 minimum(F32 a, F32 b) {
  return is_nan(a) ? a : smaller(a, b);
}

IDATEN_INLINE F32 maximum(F32 a, F32 b) {
  return is_nan(a) ? a : larger(a, b);
}

// Ties go to even. From 2^23 on, every float is whole.
IDATEN_INLINE F32 round_nearest(F32 x) {
  const F32 size = absolute(x);
  return size < 0x1p23F ? copy_sign((size + 0x1p23F) - 0x1p23F, x) : x;
}

IDATEN_INLINE F32 round_down(F32 x) {
  const F32 nearest = round_nearest(x);
  return nearest > x ? nearest - 1.0F : nearest;
}

IDATEN_INLINE F32 cube_root(F32 x) {
  const F32 size = absolute(x);
  // A float's bits are nearly its logarithm, so a third of them is within 6% of the root.
  const I32 third = __builtin_convertvector(to_float(bits_as<I32>(size)) * (1.0F / 3), I32);
  F32 root = bits_as<F32>(third + (127 << 23) / 3 * 2);
  IDATEN_UNROLL
  for (int step = 0; step < 3; ++step) {
    root = multiply_add(size / (root * root) - root, broadcast(1.0F / 3), root);
  }
  return ((size > 0.0F) & (size < infinity)) ? copy_sign(root, x) : x;
}

// exp(rest) 2^n, in two halves so that it overflows and underflows where it should.
IDATEN_INLINE F32 join_octaves(const Octaves& octaves) {
  const F32 half = (octaves.shifted - rounding_shift) * 0.5F + rounding_shift;
  return (1.0F + growth_near_zero(octaves.rest)) * power_of_two(half) *
         power_of_two(octaves.shifted - half + rounding_shift);
}

IDATEN_INLINE F32 full_exponential(F32 x) {
  return join_octaves(split_octaves(clamp(x, -104.0F, 89.0F)));
}

// x = mantissa 2^exponent, with the mantissa between sqrt(1/2) and sqrt(2).
struct Factors {
  F32 mantissa;
  F32 exponent;
};

IDATEN_INLINE Factors factorize(F32 x) {
  const U32 above = (bits_as<U32>(x) - bits_as<uint32_t>(0.70710678F)) & 0xff800000;
  return {bits_as<F32>(bits_as<U32>(x) - above), to_float(bits_as<I32>(above) >> 23)};
}

IDATEN_INLINE F32 logarithm(F32 x) {
  const auto [mantissa, exponent] = factorize(x);
  // log(1 + f) = 2 atanh(s) for s = f / (2 + f), and 2s = f - sf keeps the leading term exact.
  const F32 excess = mantissa - 1.0F;
  const F32 ratio = excess / (mantissa + 1.0F);
  const F32 square = ratio * ratio;
  const F32 tail =
      multiply_add(square, polynomial(square, 0.29871064F, 0.39977577F, 0.66666776F), -excess);
  const F32 small = multiply_add(ratio, tail, exponent * 0x1.7f7d1cp-20F) + excess;
  const F32 result = multiply_add(exponent, broadcast(0x1.62e4p-1F), small);
  const F32 special = x == 0.0F ? broadcast(-infinity) : x < 0.0F ? broadcast(not_a_number) : x;
  return ((x > 0.0F) & (x < infinity)) ? result : special;
}

IDATEN_INLINE F32 softplus(F32 x) {
  const F32 decay = full_exponential(-absolute(x));
  const F32 sum = 1.0F + decay;
  // The last term restores what the sum rounded away.
  return at_least(F32{}, x) + (logarithm(sum) + (decay - (sum - 1.0F)) / sum);
}

IDATEN_INLINE F32 error_function(F32 x) {
  const F32 size = at_most(broadcast(4.0F), absolute(x));
  const F32 gain = polynomial(size * size, 7.920368e-05F, -0.00080307614F, 0.005190734F,
                              -0.026855126F, 0.11283618F, -0.3761263F, 0.12837917F);
  const F32 complement =
      binary_exponential(polynomial(size, 0.00026772486F, -0.004240953F, 0.03145844F, -0.14865157F,
                                    -0.9207649F, -1.6259751F, -0.0005102941F));
  return copy_sign(size < 1.0F ? multiply_add(size, gain, size) : 1.0F - complement, x);
}

IDATEN_INLINE F32 power(F32 base, F32 exponent) {
  const F32 size = absolute(base);
  // The logarithm is a series in doubles, because the exponent magnifies its error.
  const Factors factors = factorize(size);
  const F64 mantissa = __builtin_convertvector(factors.mantissa, F64);
  const F64 ratio = (mantissa - 1.0) / (mantissa + 1.0);
  F64 series{};
  IDATEN_UNROLL
  for (int term = 13; term > 0; term -= 2) {
    series = series * (ratio * ratio) + 2.0 / term;
  }
  constexpr double octave = 0.6931471805599453;
  const F64 octaves =
      (series * ratio * (1 / octave) + __builtin_convertvector(factors.exponent, F64)) *
      __builtin_convertvector(exponent, F64);
  const F32 rough = __builtin_convertvector(octaves, F32);
  const F32 shifted = rough + rounding_shift;
  const F64 rest = (octaves - __builtin_convertvector(shifted - rounding_shift, F64)) * octave;
  F32 result = join_octaves({shifted, __builtin_convertvector(rest, F32)});

  const F32 limit = (size > 1.0F) == (exponent > 0.0F) ? broadcast(infinity) : F32{};
  result = ((absolute(rough) > 200.0F) | (size == 0.0F) | (size == infinity)) ? limit : result;
  result = is_nan(base) | is_nan(exponent) ? base + exponent : result;
  const I32 is_one = (exponent == 0.0F) | ((size == 1.0F) & (~is_nan(exponent) | (base > 0.0F)));
  result = is_one ? broadcast(1.0F) : result;

  const I32 is_whole = round_nearest(exponent) == exponent;
  const I32 is_odd = is_whole & (round_nearest(exponent * 0.5F) != exponent * 0.5F);
  result = is_odd ? copy_sign(result, base) : result;
  return (base < 0.0F) & (size < infinity) & ~is_whole ? broadcast(not_a_number) : result;
}

// With the sign of the dividend. It is long division, so it is exact.
IDATEN_INLINE F32 exact_remainder(F32 dividend, F32 divisor) {
  constexpr int32_t exponent_bits = 0x7f800000;
  const F32 unit = absolute(divisor);
  F32 rest = absolute(dividend);
  const I32 is_defined = (unit > 0.0F) & (rest < infinity);
  const I32 gap = (bits_as<I32>(rest) & exponent_bits) - (bits_as<I32>(unit) & exponent_bits);
  const I32 lift = is_defined ? larger(gap, I32{}) : I32{};
  F32 multiple = bits_as<F32>(bits_as<I32>(unit) + lift);
  for (int32_t digit = largest_of_lanes(lift)[0] >> 23; digit >= 0; --digit) {
    rest = ((rest >= multiple) & (multiple >= unit)) ? rest - multiple : rest;
    multiple *= 0.5F;
  }
  return is_defined ? copy_sign(rest, dividend) : broadcast(not_a_number);
}

}  // namespace idaten::kernels::IDATEN_ISA
