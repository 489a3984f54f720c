// For tests: amx.h on generic vectors and a model of the tile instructions, which any CPU can run.
#pragma once

#include "kernels/simd/generic512.h"
#include "kernels/simd/x86/tile_model.h"

namespace idaten::kernels::IDATEN_ISA::tiles {

using tile_model::load_config;
using tile_model::store_config;

template <int Tile>
void zero_tile() {
  tile_model::zero(Tile);
}

template <int Tile>
void load_tile(const void* from, size_t stride) {
  tile_model::load(Tile, from, stride);
}

template <int Tile>
void store_tile(void* to, size_t stride) {
  tile_model::store(Tile, to, stride);
}

template <int Sums, int Left, int Right>
void add_i8_products() {
  tile_model::add_i8_products(Sums, Left, Right);
}

template <int Sums, int Left, int Right>
void add_bf16_products() {
  tile_model::add_bf16_products(Sums, Left, Right);
}

}  // namespace idaten::kernels::IDATEN_ISA::tiles
