// The named mixes of weight formats, and a model's tensors as they become in one.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "models/config.h"

namespace idaten::llm {

struct TypeMix {
  std::string_view name;
  uint32_t file_type;  // GGUF's general.file_type.
  quant::Format matrices;
  quant::Format output_head;  // Its errors reach the logits directly, so it may get more bits.
  bool widens_some = false;   // Whether the most sensitive matrices get more bits too.
};

inline constexpr std::array type_mixes = {
    TypeMix{"q4_0", 2, quant::Format::Q4_0, quant::Format::Q6_K},
    TypeMix{"q4_k_m", 15, quant::Format::Q4_K, quant::Format::Q6_K, true},
    TypeMix{"q5_k_m", 17, quant::Format::Q5_K, quant::Format::Q6_K, true},
    TypeMix{"q6_k", 18, quant::Format::Q6_K, quant::Format::Q6_K},
    TypeMix{"q8_0", 7, quant::Format::Q8_0, quant::Format::Q8_0},
    TypeMix{"f16", 1, quant::Format::F16, quant::Format::F16},
    TypeMix{"f32", 0, quant::Format::F32, quant::Format::F32},
};

// In either case. Throws InvalidArgument, with the choices.
const TypeMix& parse_type_mix(std::string_view name);

// Tensors are converted as they are read. Throws for a model that is quantised already, since a
// second rounding would lose quality unseen. Reading a tensor throws if it holds NaN, an infinity,
// or a value too large for its new format. Errors start with `path`.
models::Checkpoint convert_weights(const models::Checkpoint& checkpoint,
                                   const models::Config& config, const TypeMix& mix,
                                   const std::filesystem::path& path);

}  // namespace idaten::llm
