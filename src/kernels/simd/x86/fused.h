// The multiply-add of register tiles, for every x86 width that has FMA.
#pragma once

#include "kernels/simd/vector_types.h"

namespace idaten::kernels::IDATEN_ISA {

// Left to choose, g++ overwrites a factor and not the sum, and then shuffles them until it spills.
IDATEN_INLINE F32 multiply_add_scalar(float factor, F32 values, F32 sums) {
  asm("vfmadd231ps %2, %1, %0" : "+v"(sums) : "v"(values), "v"(factor - F32{}));
  return sums;
}

}  // namespace idaten::kernels::IDATEN_ISA
