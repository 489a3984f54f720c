// From f32 to bf16. A bf16 in a vector is the upper half of its lane.
#pragma once

#include "kernels/simd/elementary.h"

namespace idaten::kernels::IDATEN_ISA {

// Drops the lower halves.
IDATEN_INLINE void store_upper_halves(void* to, U32 bits) {
  using Packed [[gnu::vector_size(vector_bytes / 2)]] = uint16_t;
  store(to, __builtin_convertvector(bits >> 16, Packed));
}

// Rounds to nearest, ties to even.
IDATEN_INLINE void store_bf16(void* to, F32 values) {
  const auto bits = bits_as<U32>(values);
  store_upper_halves(to, is_nan(values) ? bits | 0x400000 : bits + 0x7fff + ((bits >> 16) & 1));
}

}  // namespace idaten::kernels::IDATEN_ISA
