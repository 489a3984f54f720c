// For tests: AMX's instructions in scalar code, after their definitions in Intel's manual. Each
// thread has its own tiles. What would fault on a CPU ends the program with a message.
#pragma once

#include <cstddef>

#include "kernels/simd/x86/tile_config.h"

namespace idaten::kernels::tile_model {

void load_config(const TileConfig& config);             // LDTILECFG
void store_config(TileConfig& config);                  // STTILECFG
void zero(int tile);                                    // TILEZERO
void load(int tile, const void* from, size_t stride);   // TILELOADD
void store(int tile, void* to, size_t stride);          // TILESTORED
void add_i8_products(int sums, int left, int right);    // TDPBSSD
void add_bf16_products(int sums, int left, int right);  // TDPBF16PS

// By this thread.
size_t configs_loaded();

}  // namespace idaten::kernels::tile_model
