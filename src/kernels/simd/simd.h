// The SIMD layer that kernels are written on: the current ISA's header, and what follows from it.
// Kernels call no standard library function: a copy built with this ISA could win at link time.
#pragma once

#include "kernels/simd/defaults.h"
#include IDATEN_ISA_HEADER

namespace idaten::kernels::IDATEN_ISA {

inline constexpr size_t cache_line = 64;

template <size_t N>
struct Count {
  static constexpr size_t value = N;
};

// Calls body(Count<count>()), for 1 <= count <= Most.
template <size_t Most, typename Body>
IDATEN_INLINE void with_count(size_t count, const Body& body) {
  if (count == Most) {
    body(Count<Most>());
  } else if constexpr (Most > 1) {
    with_count<Most - 1>(count, body);
  }
}

// Calls body(outer, inner) for every pair of indices. It is no loop, because g++ unrolls deep nests
// too late to keep their arrays in registers.
template <size_t Outer, size_t Inner, size_t Index = 0, typename Body>
IDATEN_INLINE void for_each_pair(const Body& body) {
  if constexpr (Index < Outer * Inner) {
#ifdef __clang__
    [[clang::always_inline]]  // Its `flatten` reaches only one level down.
#endif
    body(Index / Inner, Index % Inner);
    for_each_pair<Outer, Inner, Index + 1>(body);
  }
}

template <typename T>
IDATEN_INLINE constexpr T smaller(T a, T b) {
  return a < b ? a : b;
}

// Returns b where either is NaN.
template <typename T>
IDATEN_INLINE constexpr T larger(T a, T b) {
  return a > b ? a : b;
}

IDATEN_INLINE constexpr size_t pieces(size_t count, size_t piece) {
  return (count + piece - 1) / piece;
}

// Hides that a value is the same in every pass of a loop. Compilers would work out dozens of bit
// tests and addresses from it beforehand, only to spill them.
template <typename T>
IDATEN_INLINE T opaque(T value) {
  asm volatile("" : "+r"(value));
  return value;
}

// The same for a vector, which g++ would otherwise load again for each use or, if it is a constant
// bound, compare and blend with instead of taking a maximum. These keep their order.
IDATEN_INLINE F32 in_register(F32 value) {
#if defined(__SSE2__) && !defined(IDATEN_VECTORS_EXCEED_REGISTERS)
  asm volatile("" : "+v"(value));
#elif defined(__ARM_NEON) && !defined(IDATEN_VECTORS_EXCEED_REGISTERS)
  asm volatile("" : "+w"(value));
#endif
  return value;
}

IDATEN_INLINE F32 broadcast(float value) {
  // Subtracting zero folds away; adding it would not, because it changes -0.
  return value - F32{};
}

IDATEN_INLINE I32 broadcast(int32_t value) {
  return value + I32{};
}

IDATEN_INLINE F32 to_float(I32 values) {
  return __builtin_convertvector(values, F32);
}

IDATEN_INLINE I32 lane_indices() {
  static constexpr int32_t indices[] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10,
                                        11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
                                        22, 23, 24, 25, 26, 27, 28, 29, 30, 31};
  static_assert(sizeof(indices) >= vector_bytes);
  return load<I32>(indices);
}

IDATEN_INLINE F32 load_bf16(const void* from) {
  return bits_as<F32>(load_u16(from) << 16);
}

// Each byte, which is below 16, becomes that entry. An ISA with a byte shuffle has its own.
template <typename = void>
IDATEN_INLINE U32 look_up_bytes(const ByteTable& table, U32 indices) {
  U8 bytes = bits_as<U8>(indices);
#pragma GCC unroll 1
  for (size_t index = 0; index < vector_bytes; ++index) {
    bytes[index] = table.bytes[bytes[index]];
  }
  return bits_as<U32>(bytes);
}

// The first `count` lanes; the others are zero.
IDATEN_INLINE F32 load_floats(const float* from, size_t count) {
  return count == lanes ? load<F32>(from) : load_first(from, count);
}

IDATEN_INLINE void store_floats(float* to, F32 values, size_t count) {
  if (count == lanes) {
    store(to, values);
  } else {
    store_first(to, values, count);
  }
}

// Lanes from `count` on are replaced with `filler`.
IDATEN_INLINE F32 keep_first(F32 values, size_t count, float filler) {
  if (count == lanes) {
    return values;
  }
  return lane_indices() < static_cast<int32_t>(count) ? values : broadcast(filler);
}

// Calls body(index, count) for each vector of a run. The tail gets the same arithmetic.
template <typename Body>
IDATEN_INLINE void for_each_vector(size_t total, const Body& body) {
  size_t index = 0;
  for (; index + lanes <= total; index += lanes) {
    body(index, lanes);
  }
  if (index < total) {
    body(index, total - index);
  }
}

// Lane i receives lane i ^ distance.
template <typename Vector>
IDATEN_INLINE Vector swap_lanes(Vector values, int32_t distance) {
#ifdef __clang__
  return __builtin_shufflevector(values, lane_indices() ^ distance);
#else
  return __builtin_shuffle(values, lane_indices() ^ distance);
#endif
}

// Both leave their result in every lane.
template <typename Vector>
IDATEN_INLINE Vector sum_of_lanes(Vector values) {
  IDATEN_UNROLL
  for (int level = __builtin_ctz(lanes) - 1; level >= 0; --level) {
    values += swap_lanes(values, 1 << level);
  }
  return values;
}

template <typename Vector>
IDATEN_INLINE Vector largest_of_lanes(Vector values) {
  IDATEN_UNROLL
  for (int level = __builtin_ctz(lanes) - 1; level >= 0; --level) {
    values = larger(values, swap_lanes(values, 1 << level));
  }
  return values;
}

// Adding this leaves a small float's nearest integer in the low bits of the sum.
inline constexpr float rounding_shift = 0x1.8p23F;

IDATEN_INLINE I32 round_to_integer(F32 values) {
  return bits_as<I32>(bits_as<U32>(values + rounding_shift) - bits_as<uint32_t>(rounding_shift));
}

template <size_t Bytes>
IDATEN_INLINE void prefetch(const std::byte* from) {
  IDATEN_UNROLL
  for (size_t offset = 0; offset < Bytes; offset += cache_line) {
    __builtin_prefetch(from + offset);
  }
}

// Prefetches one of `Parts` shares of `Bytes`. Spread among
// the arithmetic, the requests keep the miss buffers full; in one burst they stall the pipeline.
template <size_t Bytes, size_t Parts>
IDATEN_INLINE void prefetch_share(const std::byte* from, size_t part) {
  constexpr size_t lines = pieces(Bytes, cache_line);
  const size_t end = (part + 1) * lines / Parts;
  IDATEN_UNROLL
  for (size_t line = part * lines / Parts; line < end; ++line) {
    __builtin_prefetch(from + line * cache_line);
  }
}

}  // namespace idaten::kernels::IDATEN_ISA
