// The constants of the GGUF format, shared by its reader and its writer.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string_view>
#include <variant>

#include "base/error.h"
#include "containers/metadata.h"

namespace idaten::containers::gguf {

inline constexpr std::string_view magic = "GGUF";

// Indexed by a tensor's type number; the gaps are types that were withdrawn. A type is implemented
// if a quant::Format has its name.
inline constexpr std::array<std::string_view, 42> tensor_type_names = {
    "F32",     "F16",   "Q4_0",   "Q4_1",  "",      "",       "Q5_0", "Q5_1",    "Q8_0",
    "Q8_1",    "Q2_K",  "Q3_K",   "Q4_K",  "Q5_K",  "Q6_K",   "Q8_K", "IQ2_XXS", "IQ2_XS",
    "IQ3_XXS", "IQ1_S", "IQ4_NL", "IQ3_S", "IQ2_S", "IQ4_XS", "I8",   "I16",     "I32",
    "I64",     "F64",   "IQ1_M",  "BF16",  "",      "",       "",     "TQ1_0",   "TQ2_0",
    "",        "",      "",       "MXFP4", "NVFP4", "Q1_0"};

// MetadataValue lists its scalars in the order of their type numbers, which skip that of a list.
inline constexpr uint32_t list_type = 9;
inline constexpr size_t scalar_types = std::variant_size_v<MetadataValue> / 2;

constexpr uint32_t value_type(size_t alternative) {
  const auto scalar = static_cast<uint32_t>(alternative % scalar_types);
  return scalar < list_type ? scalar : scalar + 1;
}

// The tensor data, and each tensor in it, starts at a multiple of this.
inline uint64_t alignment(const Metadata& metadata) {
  const uint64_t bytes = metadata.count("general.alignment").value_or(32);
  if (!std::has_single_bit(bytes) || bytes > uint64_t{1} << 30) {
    fail(ErrorCode::InvalidFile, "general.alignment is {}, not a power of two up to 2^30", bytes);
  }
  return bytes;
}

}  // namespace idaten::containers::gguf
