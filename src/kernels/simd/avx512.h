// AVX-512 without VNNI: Skylake servers.
#pragma once

#include "kernels/simd/x86/zmm.h"
// The policy stands on the vectors.
#include "kernels/simd/pair_dot.h"

namespace idaten::kernels::IDATEN_ISA {

inline constexpr size_t integer_tile_rows = 6;
inline constexpr size_t rows_worth_decoding = 24;

inline constexpr int least_word_bits = 8;

template <bool HasOffset>
class BlockDot<8, HasOffset> : public WordDot {};

}  // namespace idaten::kernels::IDATEN_ISA
