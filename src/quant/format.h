// The formats that weights are stored in: all that GGUF defines for weights, and then the affine
// ones, which hold the quantised matrices of ONNX and TFLite. blocks.h has their layouts.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace idaten::quant {

// clang-format off
enum class Format {
  F32, F16, BF16,
  Q8_0, Q4_0, Q4_1, Q5_0, Q5_1,
  Q2_K, Q3_K, Q4_K, Q5_K, Q6_K,
  IQ4_NL, IQ4_XS, MXFP4, NVFP4,
  TQ1_0, TQ2_0, Q1_0,
  IQ1_S, IQ1_M, IQ2_XXS, IQ2_XS, IQ2_S, IQ3_XXS, IQ3_S,
  U2_G16, U2_G32, U2_G128, U4_G16, U4_G32, U4_G128, U8_G16, U8_G32,
};
// clang-format on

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
    FormatInfo{Format::Q8_0, "Q8_0", 32, 34},
    FormatInfo{Format::Q4_0, "Q4_0", 32, 18},
    FormatInfo{Format::Q4_1, "Q4_1", 32, 20},
    FormatInfo{Format::Q5_0, "Q5_0", 32, 22},
    FormatInfo{Format::Q5_1, "Q5_1", 32, 24},
    FormatInfo{Format::Q2_K, "Q2_K", 256, 84},
    FormatInfo{Format::Q3_K, "Q3_K", 256, 110},
    FormatInfo{Format::Q4_K, "Q4_K", 256, 144},
    FormatInfo{Format::Q5_K, "Q5_K", 256, 176},
    FormatInfo{Format::Q6_K, "Q6_K", 256, 210},
    FormatInfo{Format::IQ4_NL, "IQ4_NL", 32, 18},
    FormatInfo{Format::IQ4_XS, "IQ4_XS", 256, 136},
    FormatInfo{Format::MXFP4, "MXFP4", 32, 17},
    FormatInfo{Format::NVFP4, "NVFP4", 64, 36},
    FormatInfo{Format::TQ1_0, "TQ1_0", 256, 54},
    FormatInfo{Format::TQ2_0, "TQ2_0", 256, 66},
    FormatInfo{Format::Q1_0, "Q1_0", 128, 18},
    FormatInfo{Format::IQ1_S, "IQ1_S", 256, 50},
    FormatInfo{Format::IQ1_M, "IQ1_M", 256, 56},
    FormatInfo{Format::IQ2_XXS, "IQ2_XXS", 256, 66},
    FormatInfo{Format::IQ2_XS, "IQ2_XS", 256, 74},
    FormatInfo{Format::IQ2_S, "IQ2_S", 256, 82},
    FormatInfo{Format::IQ3_XXS, "IQ3_XXS", 256, 98},
    FormatInfo{Format::IQ3_S, "IQ3_S", 256, 110},
    FormatInfo{Format::U2_G16, "U2_G16", 32, 16},
    FormatInfo{Format::U2_G32, "U2_G32", 32, 12},
    FormatInfo{Format::U2_G128, "U2_G128", 128, 36},
    FormatInfo{Format::U4_G16, "U4_G16", 32, 24},
    FormatInfo{Format::U4_G32, "U4_G32", 32, 20},
    FormatInfo{Format::U4_G128, "U4_G128", 128, 68},
    FormatInfo{Format::U8_G16, "U8_G16", 32, 40},
    FormatInfo{Format::U8_G32, "U8_G32", 32, 36},
};

constexpr const FormatInfo& info(Format format) {
  return formats[static_cast<size_t>(format)];
}

constexpr bool is_affine(Format format) {
  return format >= Format::U2_G16;
}

// `elements` is a whole number of blocks.
constexpr size_t stored_bytes(Format format, size_t elements) {
  return elements / info(format).block_elements * info(format).block_bytes;
}

}  // namespace idaten::quant
