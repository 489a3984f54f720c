// Elementary functions on vectors.
#pragma once

#include "base/functions.h"
#include "kernels/simd/simd.h"

namespace idaten::kernels::IDATEN_ISA {

inline constexpr float infinity = __builtin_inff();

// Exactly 0 below -87, so masked scores weigh nothing; saturates at exp(88); keeps NaN.
IDATEN_INLINE F32 exponential(F32 x) {
  const F32 bounded = smaller(broadcast(88.0F), x);
  const F32 shifted = multiply_add(bounded, broadcast(1.44269504F), broadcast(rounding_shift));
  const F32 power = shifted - rounding_shift;
  // ln 2 in two parts, the first short enough that its product with `power` is exact.
  F32 rest = multiply_add(power, broadcast(-0x1.62e4p-1F), bounded);
  rest = multiply_add(power, broadcast(-0x1.7f7d1cp-20F), rest);

  // With |rest| <= ln 2 / 2, the first term left out of the series is below 1.2e-7.
  constexpr float coefficients[] = {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F};
  F32 series = broadcast(1.0F / 720);
  IDATEN_UNROLL
  for (const float coefficient : coefficients) {
    series = multiply_add(series, rest, broadcast(coefficient));
  }
  const F32 result = series * bits_as<F32>((bits_as<U32>(shifted) + 127) << 23);
  return x < -87.0F ? F32{} : result;
}

// Keeps NaN.
IDATEN_INLINE F32 clamp(F32 x, float low, float high) {
  return smaller(broadcast(high), larger(broadcast(low), x));
}

// Of the functions that an Epilogue may have.
IDATEN_INLINE F32 activate(const UnaryFunction& function, F32 x) {
  switch (function.kind) {
    case UnaryKind::Clamp:
      return clamp(x, function.alpha, function.beta);
    case UnaryKind::Silu:
      return x / (1.0F + exponential(-x));
    case UnaryKind::GeluTanh: {
      constexpr float linear = 1.59576912F;  // 2 sqrt(2 / pi)
      return x / (1.0F + exponential(-x * multiply_add(x * x, broadcast(linear * 0.044715F), broadcast(linear))));
    }
    default:
      return x;
  }
}

}  // namespace idaten::kernels::IDATEN_ISA
