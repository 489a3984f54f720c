// AVX2 with FMA and F16C: Haswell, Zen 1 and later.
#pragma once

#include "kernels/simd/x86/ymm.h"
// The policy stands on the vectors.
#include "kernels/simd/x86/pair_dot.h"

namespace idaten::kernels::IDATEN_ISA {

inline constexpr size_t integer_tile_rows = 4;
inline constexpr size_t rows_worth_decoding = 24;

}  // namespace idaten::kernels::IDATEN_ISA
