// Transposes of small matrices that lie in registers, a row in each. Lanes have 32 bits. Those that
// are not floats must not be moved as floats: the x87 unit changes a signalling NaN as it loads it.
#pragma once

#include <utility>

#include "kernels/simd/simd.h"

namespace idaten::kernels::IDATEN_ISA {

// Lane i receives lane Source()(i) of the two vectors laid end to end.
template <typename Source, typename Vector, size_t... Lane>
IDATEN_INLINE Vector shuffle(Vector first, Vector second, std::index_sequence<Lane...> /*lanes*/) {
#ifdef __clang__
  return __builtin_shufflevector(first, second, Source()(Lane)...);
#else
  return __builtin_shuffle(first, second, I32{static_cast<int32_t>(Source()(Lane))...});
#endif
}

template <typename Source, typename Vector>
IDATEN_INLINE Vector shuffle(Vector first, Vector second, Source /*source*/) {
  return shuffle<Source>(first, second, std::make_index_sequence<lanes>());
}

// Each round swaps the off-diagonal quarters of every block that is 2 Distance wide.
template <size_t Distance = lanes / 2, typename Vector>
IDATEN_INLINE void transpose(Vector (&rows)[lanes]) {
  constexpr auto upper = [](size_t lane) {
    return lane & Distance ? lanes + lane - Distance : lane;
  };
  constexpr auto lower = [](size_t lane) {
    return lane & Distance ? lanes + lane : lane + Distance;
  };
  IDATEN_UNROLL
  for (size_t row = 0; row < lanes; ++row) {
    if ((row & Distance) == 0) {
      const Vector top = rows[row];
      rows[row] = shuffle(top, rows[row | Distance], upper);
      rows[row | Distance] = shuffle(top, rows[row | Distance], lower);
    }
  }
  if constexpr (Distance > 1) {
    transpose<Distance / 2>(rows);
  }
}

// Vector number Part of the sequence that takes a lane from each row in turn. Only the lanes that
// come from the rows up to Last are set.
template <size_t Part, size_t Rows, size_t Last = Rows - 1, typename Vector>
IDATEN_INLINE Vector interleave(const Vector (&rows)[Rows]) {
  constexpr auto source = [](size_t lane) {
    const size_t place = Part * lanes + lane;
    return place % Rows == Last ? lanes + place / Rows : Last == 1 ? place / Rows : lane;
  };
  if constexpr (Last == 1) {
    return shuffle(rows[0], rows[1], source);
  } else {
    return shuffle(interleave<Part, Rows, Last - 1>(rows), rows[Last], source);
  }
}

}  // namespace idaten::kernels::IDATEN_ISA
