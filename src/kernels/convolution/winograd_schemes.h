// Winograd's minimal filters along one axis. A tile's inputs become terms, and the window's taps
// weights; each point is a sum of their products, and the points give the outputs. The first point
// is only in the first output, the last only in the last, and the second is once in each.
#pragma once

#include "kernels/convolution/kernels.h"
#include "kernels/simd/simd.h"

namespace idaten::kernels::IDATEN_ISA::convolution {

template <size_t N>
struct Line {
  F32 at[N];
};

IDATEN_INLINE F32 scale_add(float factor, F32 x, F32 y) {
  return multiply_add(broadcast(factor), x, y);
}

// F(2, 3), at 0, 1, -1 and infinity.
struct TwoOfThree {
  static constexpr WinogradShape shape = {
      2, 3, 1, 4, 4, 4, {{0, 0, 1}, {1, 1, 1}, {2, 2, 1}, {3, 3, 1}}};

  static IDATEN_INLINE Line<4> weights(const F32 (&g)[3]) {
    return {{g[0], (g[0] + g[2] + g[1]) * 0.5F, (g[0] + g[2] - g[1]) * 0.5F, g[2]}};
  }
  static IDATEN_INLINE Line<4> terms(const F32 (&d)[4]) {
    return {{d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]}};
  }
  static IDATEN_INLINE Line<2> outputs(const F32 (&m)[4]) {
    return {{m[0] + m[1] + m[2], m[1] - m[2] + m[3]}};
  }
};

// F(Size, 7 - Size), at 0, 1, -1, 2, -2 and infinity.
template <size_t Size>
struct SixPoints {
  static constexpr size_t taps = 7 - Size;
  static constexpr WinogradShape shape = {
      Size, taps, 1, 6, 6, 6, {{0, 0, 1}, {1, 1, 1}, {2, 2, 1}, {3, 3, 1}, {4, 4, 1}, {5, 5, 1}}};
  static constexpr float scales[6] = {0.25F, -1.0F / 6, -1.0F / 6, 1.0F / 24, 1.0F / 24, 1};

  // g[First] + Square g[First + 2] + Square^2 g[First + 4]
  template <size_t First, int Square>
  static IDATEN_INLINE F32 every_other_tap(const F32 (&g)[taps]) {
    if constexpr (First + 2 >= taps) {
      return g[First];
    } else {
      const F32 rest = every_other_tap<First + 2, Square>(g);
      return Square == 1 ? g[First] + rest : scale_add(Square, rest, g[First]);
    }
  }
  // The window's polynomial at each point.
  static IDATEN_INLINE Line<6> unscaled_weights(const F32 (&g)[taps]) {
    const F32 near_even = every_other_tap<0, 1>(g);
    const F32 near_odd = every_other_tap<1, 1>(g);
    const F32 far_even = every_other_tap<0, 4>(g);
    const F32 far_odd = every_other_tap<1, 4>(g);
    return {{g[0], near_even + near_odd, near_even - near_odd, scale_add(2, far_odd, far_even),
             scale_add(-2, far_odd, far_even), g[taps - 1]}};
  }
  static IDATEN_INLINE Line<6> weights(const F32 (&g)[taps]) {
    Line<6> line = unscaled_weights(g);
    IDATEN_UNROLL
    for (size_t point = 0; point < 6; ++point) {
      line.at[point] *= scales[point];
    }
    return line;
  }
  static IDATEN_INLINE Line<6> terms(const F32 (&d)[6]) {
    const F32 near_even = scale_add(-4, d[2], d[4]);
    const F32 near_odd = scale_add(-4, d[1], d[3]);
    const F32 far_even = d[4] - d[2];
    const F32 far_odd = d[3] - d[1];
    return {{scale_add(4, d[0] - d[2], far_even), near_even + near_odd, near_even - near_odd,
             scale_add(2, far_odd, far_even), scale_add(-2, far_odd, far_even),
             scale_add(-4, far_odd, d[5] - d[3])}};
  }
  static IDATEN_INLINE Line<Size> outputs(const F32 (&m)[6]) {
    const F32 near_even = m[1] + m[2];
    const F32 near_odd = m[1] - m[2];
    const F32 far_even = m[3] + m[4];
    const F32 far_odd = m[3] - m[4];
    Line<Size> line = {{m[0] + near_even + far_even, scale_add(2, far_odd, near_odd)}};
    if constexpr (Size >= 3) {
      line.at[2] = scale_add(4, far_even, near_even);
    }
    if constexpr (Size == 4) {
      line.at[3] = scale_add(8, far_odd, near_odd);
    }
    line.at[Size - 1] += m[5];
    return line;
  }
};

// Two outputs of three taps at a stride of 2, in five products: the outer taps are F(2, 2) on the
// even inputs, and the middle one takes the odd inputs as they are.
struct TwoOfThreeStrided {
  static constexpr WinogradShape shape = {2, 3, 2, 5, 4, 3, {{0, 0, 2}, {4, 3, 1}, {2, 1, 2}}};

  static IDATEN_INLINE Line<4> weights(const F32 (&g)[3]) {
    return {{g[0], g[1], g[2], g[0] + g[2]}};
  }
  static IDATEN_INLINE Line<5> terms(const F32 (&d)[5]) {
    return {{d[0] - d[2], d[1], d[3], d[4] - d[2], d[2]}};
  }
  static IDATEN_INLINE Line<2> outputs(const F32 (&m)[3]) { return {{m[0] + m[1], m[1] + m[2]}}; }
};

}  // namespace idaten::kernels::IDATEN_ISA::convolution
