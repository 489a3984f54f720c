// Conversions between float and the bit patterns of the two 16-bit float types.
#pragma once

#include <bit>
#include <cstdint>

namespace idaten {

inline constexpr float largest_f16 = 65504;

inline float f16_to_float(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t rest = bits & 0x7fffU;
  if (rest < 0x0400) {
    // Scaling the integer keeps subnormals right while the CPU flushes denormal floats.
    const float magnitude = static_cast<float>(rest) * 0x1p-24F;
    return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(magnitude));
  }
  const uint32_t rebias = rest >= 0x7c00 ? 255 - 31 : 127 - 15;
  return std::bit_cast<float>(sign | ((rest << 13) + (rebias << 23)));
}

// Rounds to nearest, ties to even.
inline uint16_t float_to_f16(float value) {
  const uint32_t sign = (std::bit_cast<uint32_t>(value) >> 16) & 0x8000U;
  const uint32_t rest = std::bit_cast<uint32_t>(value) & 0x7fffffffU;
  if (rest >= (127U + 16) << 23) {
    return static_cast<uint16_t>(sign | (rest > 0x7f800000 ? 0x7e00 : 0x7c00));
  }
  if (rest < (127U - 14) << 23) {
    // Floats just above one half are 2^-24 apart, as subnormals are, so the addition rounds.
    const auto shifted = std::bit_cast<uint32_t>(std::bit_cast<float>(rest) + 0.5F);
    return static_cast<uint16_t>(sign | (shifted - std::bit_cast<uint32_t>(0.5F)));
  }
  const uint32_t rounded = rest + 0xfff + ((rest >> 13) & 1);
  return static_cast<uint16_t>(sign | ((rounded - ((127U - 15) << 23)) >> 13));
}

inline float bf16_to_float(uint16_t bits) {
  return std::bit_cast<float>(uint32_t{bits} << 16);
}

// Rounds to nearest, ties to even.
inline uint16_t float_to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7fffffffU) > 0x7f800000) {
    return static_cast<uint16_t>((bits >> 16) | 0x40);
  }
  return static_cast<uint16_t>((bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
}

}  // namespace idaten
