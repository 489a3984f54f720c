// The portable ISA: no intrinsics, so it runs wherever the compiler's baseline does.
#pragma once

#include <cstddef>

namespace idaten::kernels::scalar {
inline constexpr size_t vector_bytes = 16;
}

#include "kernels/simd/portable.h"

namespace idaten::kernels::scalar {

inline constexpr size_t vector_registers = 16;
inline constexpr size_t integer_tile_rows = 2;
inline constexpr size_t float_tile_rows = 4;
// From this many rows on, decoding a pair of panels once is cheaper than decoding it in each tile.
inline constexpr size_t rows_worth_decoding = 8;
inline constexpr bool tiles_every_format = false;

}  // namespace idaten::kernels::scalar
