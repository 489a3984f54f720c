// Vector types of one width, on the compilers' vector extensions. An ISA's header defines
// `vector_bytes` and then includes this.
#pragma once

#include <cstddef>
#include <cstdint>

#define IDATEN_INLINE inline __attribute__((always_inline))
// Arrays of vectors stay in registers only if every loop over them is unrolled.
#define IDATEN_UNROLL _Pragma("GCC unroll 16")

namespace idaten::kernels::IDATEN_ISA {

inline constexpr size_t lanes = vector_bytes / 4;

using F32 [[gnu::vector_size(vector_bytes)]] = float;
using I32 [[gnu::vector_size(vector_bytes)]] = int32_t;
using U32 [[gnu::vector_size(vector_bytes)]] = uint32_t;
using I16 [[gnu::vector_size(vector_bytes)]] = int16_t;
using U16 [[gnu::vector_size(vector_bytes)]] = uint16_t;
using U8 [[gnu::vector_size(vector_bytes)]] = uint8_t;

struct ByteTable {
  uint8_t bytes[16];
};

template <typename To, typename From>
IDATEN_INLINE To bits_as(From from) {
  return __builtin_bit_cast(To, from);
}

// Neither needs alignment.
template <typename T>
IDATEN_INLINE T load(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof(T));
  return value;
}

template <typename T>
IDATEN_INLINE void store(void* to, T value) {
  __builtin_memcpy(to, &value, sizeof(T));
}

}  // namespace idaten::kernels::IDATEN_ISA
