// For tests: the tiles of AVX-512 on the compiler's generic vectors, which any CPU can run.
#pragma once

#include <cstddef>

#define IDATEN_VECTORS_EXCEED_REGISTERS

namespace idaten::kernels::IDATEN_ISA {
inline constexpr size_t vector_bytes = 64;
}

#include "kernels/simd/portable.h"

namespace idaten::kernels::IDATEN_ISA {

inline constexpr size_t vector_registers = 32;
inline constexpr size_t integer_tile_rows = 6;
inline constexpr size_t float_tile_rows = 8;
inline constexpr size_t rows_worth_decoding = 24;
inline constexpr bool tiles_every_format = false;

}  // namespace idaten::kernels::IDATEN_ISA
