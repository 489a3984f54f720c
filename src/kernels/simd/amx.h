// AVX-512 with AMX's tiles: Sapphire Rapids and later.
#pragma once

#include "kernels/simd/avx512vnni.h"
#include "kernels/simd/x86/tile_config.h"

// In assembly, because g++ 12's intrinsics hide their reads of memory from the optimiser and take
// no template argument for a register.
namespace idaten::kernels::IDATEN_ISA::tiles {

IDATEN_INLINE void load_config(const TileConfig& config) {
  asm volatile("ldtilecfg %0" : : "m"(config));
}

IDATEN_INLINE void store_config(TileConfig& config) {
  asm volatile("sttilecfg %0" : "=m"(config));
}

template <int Tile>
IDATEN_INLINE void zero_tile() {
  asm volatile("tilezero %%tmm%c0" : : "i"(Tile));
}

template <int Tile>
IDATEN_INLINE void load_tile(const void* from, size_t stride) {
  asm volatile("tileloadd (%1,%2), %%tmm%c0" : : "i"(Tile), "r"(from), "r"(stride) : "memory");
}

template <int Tile>
IDATEN_INLINE void store_tile(void* to, size_t stride) {
  asm volatile("tilestored %%tmm%c0, (%1,%2)" : : "i"(Tile), "r"(to), "r"(stride) : "memory");
}

// Both are Sums += Left Right. A row of Right holds four bytes of the depth for each column.
template <int Sums, int Left, int Right>
IDATEN_INLINE void add_i8_products() {
  asm volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(Left), "i"(Right));
}

template <int Sums, int Left, int Right>
IDATEN_INLINE void add_bf16_products() {
  asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(Left), "i"(Right));
}

}  // namespace idaten::kernels::IDATEN_ISA::tiles
