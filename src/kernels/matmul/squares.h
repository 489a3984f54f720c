// Matrix instructions keep the sums of two rows as two squares, each of half of a panel's columns.
// A product whose `sums_are_squares` leaves them so until the tile ends; a last row without a
// partner has ordinary sums.
#pragma once

#include "kernels/simd/transpose.h"

namespace idaten::kernels::IDATEN_ISA {

// The first halves of two vectors, or the second. That turns squares into rows, and back.
IDATEN_INLINE F32 halves(size_t half, F32 first, F32 second) {
  constexpr auto firsts = [](size_t lane) { return lane + (lane & (lanes / 2)); };
  constexpr auto seconds = [](size_t lane) { return lane + (lane & (lanes / 2)) + lanes / 2; };
  return half == 0 ? shuffle(first, second, firsts) : shuffle(first, second, seconds);
}

template <size_t Rows, size_t Panels>
IDATEN_INLINE void squares_to_rows(F32 (&sums)[Rows][Panels]) {
  for_each_pair<Rows / 2, Panels>([&](size_t pair, size_t panel) {
    const F32 left = sums[2 * pair][panel];
    const F32 right = sums[2 * pair + 1][panel];
    sums[2 * pair][panel] = halves(0, left, right);
    sums[2 * pair + 1][panel] = halves(1, left, right);
  });
}

}  // namespace idaten::kernels::IDATEN_ISA
