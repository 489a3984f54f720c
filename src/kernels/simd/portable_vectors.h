// The conversions that an ISA must provide, on the compiler's vectors at the width of
// `vector_bytes`. With this header, kernels use no intrinsics either.
#pragma once

#define IDATEN_PORTABLE_VECTORS

#include "kernels/simd/software_f16.h"
#include "kernels/simd/software_masks.h"

namespace idaten::kernels::IDATEN_ISA {

IDATEN_INLINE F32 square_root(F32 values) {
  for (size_t lane = 0; lane < lanes; ++lane) {
    values[lane] = __builtin_sqrtf(values[lane]);
  }
  return values;
}

IDATEN_INLINE U32 load_u16(const void* from) {
  using Narrow [[gnu::vector_size(vector_bytes / 2)]] = uint16_t;
  return __builtin_convertvector(load<Narrow>(from), U32);
}

// For values that fit, here and in store_i8.
IDATEN_INLINE void store_u16(void* to, U32 values) {
  using Narrow [[gnu::vector_size(vector_bytes / 2)]] = uint16_t;
  store(to, __builtin_convertvector(values, Narrow));
}

IDATEN_INLINE I32 load_i8(const void* from) {
  using Narrow [[gnu::vector_size(vector_bytes / 4)]] = int8_t;
  return __builtin_convertvector(load<Narrow>(from), I32);
}

IDATEN_INLINE void store_i8(void* to, I32 values) {
  using Narrow [[gnu::vector_size(vector_bytes / 4)]] = int8_t;
  store(to, __builtin_convertvector(values, Narrow));
}

// The sum of the two words in each lane.
IDATEN_INLINE I32 add_halves(I16 pairs) {
  return (bits_as<I32>(pairs) >> 16) + (bits_as<I32>(bits_as<U32>(pairs) << 16) >> 16);
}

}  // namespace idaten::kernels::IDATEN_ISA
