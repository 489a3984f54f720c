// SSE4.1 with SSSE3: Penryn to Ivy Bridge, and Atoms from Silvermont to Tremont.
#pragma once

#include "kernels/simd/x86/xmm.h"
// The policy stands on the vectors.
#include "kernels/simd/pair_dot.h"

namespace idaten::kernels::IDATEN_ISA {

inline constexpr size_t integer_tile_rows = vector_registers > 8 ? 4 : 2;
inline constexpr size_t rows_worth_decoding = 8;
inline constexpr bool tiles_every_format = false;

inline constexpr int least_word_bits = 8;

template <bool HasOffset>
class BlockDot<8, HasOffset> : public WordDot {};

}  // namespace idaten::kernels::IDATEN_ISA
