// AVX-512 without VNNI: Skylake servers.
#pragma once

#include "kernels/simd/x86/zmm.h"
// The policy stands on the vectors.
#include "kernels/simd/x86/pair_dot.h"

namespace idaten::kernels::IDATEN_ISA {

inline constexpr size_t integer_tile_rows = 6;
inline constexpr size_t rows_worth_decoding = 24;

}  // namespace idaten::kernels::IDATEN_ISA
