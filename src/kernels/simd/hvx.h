// Hexagon's HVX from version 66, for the integer kernels. It has no floats, so the compiler gives
// those to the scalar unit, a lane at a time.
#pragma once

#include <hexagon_types.h>
#include <hvx_hexagon_protos.h>

#include <cstddef>

namespace idaten::kernels::hvx {
inline constexpr size_t vector_bytes = 128;
}

#include "kernels/simd/portable.h"

namespace idaten::kernels::hvx {

// Of 32. With more in a tile, the scalar floats of its epilogues take minutes to compile.
inline constexpr size_t vector_registers = 16;

}  // namespace idaten::kernels::hvx
