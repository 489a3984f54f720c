// AVX-512 with VNNI: Cascade Lake, Zen 4 and later.
#pragma once

#include "kernels/simd/x86/zmm.h"
// The policy stands on the vectors.
#include "kernels/simd/x86/vnni_dot.h"

namespace idaten::kernels::IDATEN_ISA {

inline constexpr size_t integer_tile_rows = 6;
// The dot products leave the other vector units idle, so a tile decodes almost for free.
inline constexpr size_t rows_worth_decoding = 120;

}  // namespace idaten::kernels::IDATEN_ISA
