// SSE2: every x86-64 CPU, and the Pentium 4.
#pragma once

#include "kernels/simd/x86/xmm.h"
// The policy stands on the vectors.
#include "kernels/simd/word_dot.h"

namespace idaten::kernels::IDATEN_ISA {

inline constexpr size_t integer_tile_rows = vector_registers > 8 ? 4 : 2;
inline constexpr size_t rows_worth_decoding = 8;
inline constexpr bool tiles_every_format = false;

inline constexpr int least_word_bits = 0;

template <int Bits, bool HasOffset>
using BlockDot = WordDot;

}  // namespace idaten::kernels::IDATEN_ISA
