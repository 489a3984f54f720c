// The portable ISA: no intrinsics, so it runs wherever the compiler's baseline does.
#pragma once

#include <cstddef>

namespace idaten::kernels::scalar {
inline constexpr size_t vector_bytes = 16;
}

#include "kernels/simd/vector_types.h"

namespace idaten::kernels::scalar {

inline constexpr size_t vector_registers = 16;
inline constexpr size_t integer_tile_rows = 2;
inline constexpr size_t float_tile_rows = 4;
// From this many rows on, decoding a pair of panels once is cheaper than decoding it in each tile.
inline constexpr size_t rows_worth_decoding = 8;

// Rounds twice: a fused one would be a library call on CPUs without the instruction.
IDATEN_INLINE F32 multiply_add(F32 a, F32 b, F32 c) {
  return a * b + c;
}

IDATEN_INLINE F32 square_root(F32 values) {
  for (size_t lane = 0; lane < lanes; ++lane) {
    values[lane] = __builtin_sqrtf(values[lane]);
  }
  return values;
}

// Both touch only the first `count` lanes of memory, for count < lanes. The rest load as zero.
IDATEN_INLINE F32 load_first(const float* from, size_t count) {
  const auto lane = [&](size_t index) { return index < count ? load<float>(from + index) : 0.0F; };
  return F32{lane(0), lane(1), lane(2), 0};
}

IDATEN_INLINE void store_first(float* to, F32 values, size_t count) {
  IDATEN_UNROLL
  for (size_t lane = 0; lane < lanes - 1; ++lane) {
    if (lane < count) {
      store<float>(to + lane, values[lane]);
    }
  }
}

IDATEN_INLINE U32 load_u16(const void* from) {
  using Narrow [[gnu::vector_size(vector_bytes / 2)]] = uint16_t;
  return __builtin_convertvector(load<Narrow>(from), U32);
}

IDATEN_INLINE I32 load_i8(const void* from) {
  using Narrow [[gnu::vector_size(vector_bytes / 4)]] = int8_t;
  return __builtin_convertvector(load<Narrow>(from), I32);
}

IDATEN_INLINE void store_i8(void* to, I32 values) {
  using Narrow [[gnu::vector_size(vector_bytes / 4)]] = int8_t;
  store(to, __builtin_convertvector(values, Narrow));
}

IDATEN_INLINE F32 load_f16(const void* from) {
  const U32 bits = load_u16(from);
  const I32 rest = bits_as<I32>(bits & 0x7fff);
  const I32 rebias = rest >= 0x7c00 ? I32{} + (224 << 23) : I32{} + (112 << 23);
  const F32 normal = bits_as<F32>((rest << 13) + rebias);
  const F32 subnormal = __builtin_convertvector(rest, F32) * 0x1p-24F;
  return bits_as<F32>(bits_as<U32>(rest < 0x400 ? subnormal : normal) | (bits >> 15 << 31));
}

// For values within the range of f16, or NaN. Rounds to nearest, ties to even.
IDATEN_INLINE void store_f16(void* to, F32 values) {
  using Narrow [[gnu::vector_size(vector_bytes / 2)]] = uint16_t;
  const U32 rest = bits_as<U32>(values) & 0x7fffffff;
  const U32 normal = (rest + 0xfff + ((rest >> 13) & 1) - (112U << 23)) >> 13;
  const U32 subnormal = bits_as<U32>(bits_as<F32>(rest) + 0.5F) - bits_as<uint32_t>(0.5F);
  const U32 finite = rest < (113U << 23) ? subnormal : normal;
  const U32 magnitude = rest > 0x7f800000 ? U32{} + 0x7e00 : finite;
  store(to, __builtin_convertvector(magnitude | (bits_as<U32>(values) >> 31 << 15), Narrow));
}

// The block-dot policy. Each lane sums (code - Zero) * activation exactly, four bytes a step, for
// unsigned codes of `Bits` bits and signed activations within +-127. `offset` is -Zero times the
// sum of the activations; `step` counts from 0 and ends at a multiple of 4.
template <int Bits, int Zero>
class BlockDot {
 public:
  IDATEN_INLINE void start(I32 offset) { sum_ = offset; }

  IDATEN_INLINE void add(size_t /*step*/, U32 codes, I32 activations) {
    const auto weights = bits_as<U16>(codes);
    const I16 even =
        bits_as<I16>(weights & 0xff) * (bits_as<I16>(bits_as<U16>(activations) << 8) >> 8);
    const I16 odd = bits_as<I16>(weights >> 8) * (bits_as<I16>(activations) >> 8);
    // One product of 255 x 127 fits in 16 bits; two fit only for narrower codes.
    sum_ += Bits < 8 ? add_halves(even + odd) : add_halves(even) + add_halves(odd);
  }

  IDATEN_INLINE I32 total() const { return sum_; }

 private:
  static IDATEN_INLINE I32 add_halves(I16 pairs) {
    return (bits_as<I32>(pairs) >> 16) + (bits_as<I32>(bits_as<U32>(pairs) << 16) >> 16);
  }

  I32 sum_;
};

}  // namespace idaten::kernels::scalar
