// Hints to the compiler and the processor. None of them changes a result.
#pragma once

#include "kernels/simd/simd.h"

namespace idaten::kernels::IDATEN_ISA::convolution {

// Calls body(index) for each index below N, unrolled.
template <size_t N, typename Body>
IDATEN_INLINE void repeat(const Body& body) {
#pragma GCC unroll 32
  for (size_t index = 0; index < N; ++index) {
    body(index);
  }
}

// multiply_add, in place. Left to choose, g++ overwrites a factor and then copies registers.
IDATEN_INLINE F32 add_product(F32 first, F32 second, F32 sum) {
#ifdef __FMA__
  asm("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(first), "v"(second));
  return sum;
#else
  return multiply_add(first, second, sum);
#endif
}

// Takes a line over from whichever core has it, ahead of a store.
IDATEN_INLINE void prefetch_for_store(const float* address) {
#ifdef __AVX2__  // The first x86-64 CPUs from Intel fault on it.
  asm("prefetchw %0" : : "m"(*address));
#else
  __builtin_prefetch(address, 1);
#endif
}

}  // namespace idaten::kernels::IDATEN_ISA::convolution
