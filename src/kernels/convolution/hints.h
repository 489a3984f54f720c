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

// Takes a line over from whichever core has it, ahead of a store.
IDATEN_INLINE void prefetch_for_store(const float* address) {
#ifdef __AVX2__  // The first x86-64 CPUs from Intel fault on it.
  asm("prefetchw %0" : : "m"(*address));
#else
  __builtin_prefetch(address, 1);
#endif
}

}  // namespace idaten::kernels::IDATEN_ISA::convolution
