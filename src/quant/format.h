// The formats that weights are stored in, with the block layouts that GGUF defines for them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace idaten::quant {

enum class Format { F32, F16, BF16, Q8_0, Q4_0, Q4_1, Q6_K };

// value = scale * code
struct Q8_0Block {
  uint16_t scale;  // f16, as are the other 16-bit fields
  int8_t codes[32];
};

// value = scale * (code - 8). Byte i holds code i in its low half and code i + 16 in its high half.
struct Q4_0Block {
  uint16_t scale;
  uint8_t codes[16];
};

// value = scale * code + minimum, with the codes placed as in Q4_0.
struct Q4_1Block {
  uint16_t scale;
  uint16_t minimum;
  uint8_t codes[16];
};

// value = scale * group_scales[i / 16] * (code - 32). Code i = 128 h + 32 q + j takes its low four
// bits from half q / 2 of low[64 h + 32 (q % 2) + j], and its high two from bit 2 q of
// high[32 h + j].
struct Q6_KBlock {
  uint8_t low[128];
  uint8_t high[64];
  int8_t group_scales[16];
  uint16_t scale;
};

struct FormatInfo {
  Format format;
  std::string_view name;
  size_t block_elements;
  size_t block_bytes;
};

// In the order of the enumerators.
inline constexpr std::array formats = {
    FormatInfo{Format::F32, "F32", 1, 4},
    FormatInfo{Format::F16, "F16", 1, 2},
    FormatInfo{Format::BF16, "BF16", 1, 2},
    FormatInfo{Format::Q8_0, "Q8_0", 32, sizeof(Q8_0Block)},
    FormatInfo{Format::Q4_0, "Q4_0", 32, sizeof(Q4_0Block)},
    FormatInfo{Format::Q4_1, "Q4_1", 32, sizeof(Q4_1Block)},
    FormatInfo{Format::Q6_K, "Q6_K", 256, sizeof(Q6_KBlock)},
};

constexpr const FormatInfo& info(Format format) {
  return formats[static_cast<size_t>(format)];
}

// `elements` is a whole number of blocks.
constexpr size_t stored_bytes(Format format, size_t elements) {
  return elements / info(format).block_elements * info(format).block_bytes;
}

}  // namespace idaten::quant
