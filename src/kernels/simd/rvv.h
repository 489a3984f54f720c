// RISC-V's vector extension 1.0. A vector is as long as the compiler may take a register to be, and
// every instruction says so, which keeps it right on a CPU whose registers are longer.
#pragma once

#include <cstddef>

namespace idaten::kernels::IDATEN_ISA {
inline constexpr size_t vector_bytes = __riscv_v_min_vlen / 8;
}

#include "kernels/simd/portable_vectors.h"

namespace idaten::kernels::IDATEN_ISA {

inline constexpr size_t vector_registers = 32;
inline constexpr bool has_byte_shifts = true;
inline constexpr size_t float_tile_rows = 8;
inline constexpr bool has_deep_prefetch = false;
inline constexpr bool tiles_every_format = false;

// A block dot takes three registers, and four for whole bytes.
inline constexpr size_t integer_tile_rows = 4;
template <int Bits>
constexpr size_t most_dots = 4;
inline constexpr DotPass crowded_pass = {2, 2, 2};
inline constexpr size_t rows_worth_decoding = 20;
inline constexpr int least_signed_bits = 8;

IDATEN_INLINE F32 multiply_add(F32 a, F32 b, F32 c) {
  return __builtin_elementwise_fma(a, b, c);
}

IDATEN_INLINE U32 look_up_bytes(const ByteTable& table, U32 indices) {
  U8 entries = {};
  __builtin_memcpy(&entries, &table, sizeof table);
  U8 found;
  // The compiler makes one vrgather of this only if every byte is spelled out.
#pragma unroll
  for (size_t index = 0; index < vector_bytes; ++index) {
    found[index] = entries[bits_as<U8>(indices)[index]];
  }
  return bits_as<U32>(found);
}

// Bytes multiply to words in a pair of registers, where they add up for as long as they fit.
template <int Bits, bool HasOffset>
class BlockDot {
 public:
  IDATEN_INLINE void start(I32 offset) { sum_ = offset; }

  IDATEN_INLINE void add(size_t step, U32 codes, I32 activations) {
    const Words products = widened(codes) * widened(activations);
    words_ = step % chain == 0 ? products : words_ + products;
    if (step % chain == chain - 1) {
      const I16 even = __builtin_convertvector(bits_as<Pairs>(words_), I16);
      const I16 odd = __builtin_convertvector(bits_as<Pairs>(words_) >> 16, I16);
      sum_ += Bits == 8 ? add_halves(even) + add_halves(odd) : add_halves(even + odd);
    }
  }

  IDATEN_INLINE I32 total() const { return sum_; }

 private:
  using Words [[gnu::vector_size(2 * vector_bytes)]] = int16_t;
  using Pairs [[gnu::vector_size(2 * vector_bytes)]] = uint32_t;

  static_assert(Bits < 8 || !HasOffset);
  // Two products of whole bytes fit (2 * 128 * 127 = 32512). Narrower codes leave room to add
  // neighbouring words too (8 * 2 * 15 * 127 = 30480).
  static constexpr size_t chain = Bits == 8 ? 2 : size_t{1} << (7 - Bits);

  static IDATEN_INLINE Words widened(auto bytes) {
    using Signed [[gnu::vector_size(vector_bytes)]] = int8_t;
    return __builtin_convertvector(bits_as<Signed>(bytes), Words);
  }

  Words words_;
  I32 sum_;
};

}  // namespace idaten::kernels::IDATEN_ISA
