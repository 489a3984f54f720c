// SSE4.1 with SSSE3: Penryn to Ivy Bridge, and Atoms from Silvermont to Tremont.
#pragma once

#include "kernels/simd/x86/xmm.h"
// The policy stands on the vectors.
#include "kernels/simd/x86/pair_dot.h"

namespace idaten::kernels::IDATEN_ISA {

inline constexpr size_t integer_tile_rows = vector_registers > 8 ? 4 : 2;
inline constexpr size_t rows_worth_decoding = 8;

inline constexpr int least_word_bits = 8;

template <int Zero>
class BlockDot<8, Zero> : public WordDot {};

}  // namespace idaten::kernels::IDATEN_ISA
