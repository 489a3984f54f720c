// Sines and arctangents on vectors. docs/operators.md lists their errors.
#pragma once

#include "kernels/simd/elementary.h"

namespace idaten::kernels::IDATEN_ISA {

inline constexpr double quarter_turn = 1.5707963267948966;

// angle = quarters pi / 2 + rest, with |rest| <= pi / 4. Only the low two bits of `quarters` count.
struct Turns {
  I32 quarters;
  F32 rest;
};

// For a finite angle above 1. Of the digits of 2 / pi, the early ones only add whole turns and the
// late ones too little to see, so one product with 128 of them is enough.
IDATEN_INLINE void reduce_large_angle(float angle, size_t lane, Turns& turns) {
  static constexpr uint64_t digits[] = {0, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0,
                                        0xdb6295993c439041, 0xfe5163abdebbc561};
  const auto bits = bits_as<uint32_t>(angle);
  const uint32_t skipped = (bits >> 23) - 88;
  const uint64_t* words = digits + skipped / 64;
  const auto window = [&](size_t half) {
    return words[half] << skipped % 64 | words[half + 1] >> 1 >> (63 - skipped % 64);
  };
  // The upper half of the product, with two bits before the point and 62 after it.
  const uint64_t mantissa = (bits & 0x7fffff) | 0x800000;
  const uint64_t carried =
      (window(1) >> 32) * mantissa + ((window(1) & 0xffffffff) * mantissa >> 32);
  const uint64_t quarters = window(0) * mantissa + (carried >> 32);
  turns.quarters[lane] = static_cast<int32_t>((quarters + (uint64_t{1} << 61)) >> 62);
  const auto fraction = static_cast<double>(static_cast<int64_t>(quarters << 2));
  turns.rest[lane] = static_cast<float>(fraction * (quarter_turn * 0x1p-64));
}

// For an angle that is not negative.
IDATEN_INLINE Turns reduce_angle(F32 angle) {
  const F32 shifted = polynomial(angle, static_cast<float>(1 / quarter_turn), rounding_shift);
  const F64 quarters = __builtin_convertvector(shifted - rounding_shift, F64);
  // pi / 2 in two parts, the first short enough that its product is exact.
  const F64 rest = __builtin_convertvector(angle, F64) - quarters * 0x1.921fb544p0 -
                   quarters * 0x1.0b4611a626331p-34;
  Turns turns = {bits_as<I32>(shifted), __builtin_convertvector(rest, F32)};
  const I32 is_large = (angle > 0x1p15F) & (angle < infinity);
  if (sum_of_lanes(is_large)[0] != 0) {
    for (size_t lane = 0; lane < lanes; ++lane) {
      if (is_large[lane] != 0) {
        reduce_large_angle(angle[lane], lane, turns);
      }
    }
  }
  return turns;
}

// sin(angle + phase pi / 2), for an angle that is not negative.
IDATEN_INLINE F32 shifted_sine(F32 angle, uint32_t phase) {
  const auto [turned, rest] = reduce_angle(angle);
  const U32 quarters = bits_as<U32>(turned) + phase;
  const F32 square = rest * rest;
  const F32 odd = multiply_add(
      rest * square, polynomial(square, -0.00019506797F, 0.008332102F, -0.16666654F), rest);
  const F32 even = polynomial(square, 2.4430665e-05F, -0.0013887301F, 0.041666646F, -0.5F, 1.0F);
  return bits_as<F32>(bits_as<U32>((quarters & 1) == 0 ? odd : even) ^ (quarters >> 1 << 31));
}

IDATEN_INLINE F32 sine(F32 x) {
  return shifted_sine(absolute(x), 0) * copy_sign(broadcast(1.0F), x);
}

IDATEN_INLINE F32 cosine(F32 x) {
  return shifted_sine(absolute(x), 1);
}

// The angle of the point (x, y).
IDATEN_INLINE F32 arctangent(F32 y, F32 x) {
  constexpr auto right_angle = static_cast<float>(quarter_turn);
  const F32 near = smaller(absolute(x), absolute(y));
  const F32 far = larger(absolute(x), absolute(y));
  const F32 slope = far == 0.0F ? F32{} : near == far ? broadcast(1.0F) : near / far;
  const F32 square = slope * slope;
  F32 angle =
      multiply_add(slope * square,
                   polynomial(square, 0.002975537F, -0.016585084F, 0.04356009F, -0.07581154F,
                              0.10679223F, -0.14214285F, 0.19994147F, -0.33333167F),
                   slope);
  angle = absolute(y) > absolute(x) ? right_angle - angle : angle;
  angle = bits_as<I32>(x) < 0 ? 2 * right_angle - angle : angle;
  return is_nan(x) | is_nan(y) ? x + y : copy_sign(angle, y);
}

}  // namespace idaten::kernels::IDATEN_ISA
