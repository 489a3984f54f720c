// The operand of AMX's LDTILECFG and STTILECFG.
#pragma once

#include <cstdint>

namespace idaten::kernels {

struct alignas(64) TileConfig {
  uint8_t palette;  // 0 until the thread has configured its tiles.
  uint8_t start_row;
  uint8_t reserved[14];
  uint16_t row_bytes[16];
  uint8_t rows[16];
};
static_assert(sizeof(TileConfig) == 64);

}  // namespace idaten::kernels
