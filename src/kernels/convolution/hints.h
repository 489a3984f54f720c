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

// Hides that a value is the same in every pass of a loop. Compilers would work out dozens of bit
// tests and addresses from it beforehand, only to spill them.
template <typename T>
IDATEN_INLINE T opaque(T value) {
  asm volatile("" : "+r"(value));
  return value;
}

// The same for a vector, which g++ would otherwise load again for each use or, if it is a constant
// bound, compare and blend with instead of taking a maximum.
IDATEN_INLINE F32 in_register(F32 value) {
#if defined(__SSE2__) && !defined(IDATEN_VECTORS_EXCEED_REGISTERS)
  asm volatile("" : "+v"(value));
#endif
  return value;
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
