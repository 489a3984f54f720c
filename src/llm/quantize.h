// Restating a model as the contents of a GGUF file with another weight format.
#pragma once

#include <array>
#include <string_view>

#include "llm/model.h"

namespace idaten::llm {

struct TypeMix {
  std::string_view name;
  uint32_t file_type;  // GGUF's general.file_type.
  quant::Format matrices;
  quant::Format output_head;  // Its errors reach the logits directly, so it may get more bits.
};

inline constexpr std::array type_mixes = {
    TypeMix{"q4_0", 2, quant::Format::Q4_0, quant::Format::Q6_K},
    TypeMix{"q8_0", 7, quant::Format::Q8_0, quant::Format::Q8_0},
    TypeMix{"f16", 1, quant::Format::F16, quant::Format::F16},
};

// Tensors are converted as they are read, on the pool, which must outlive the result. Throws for a
// model that is quantised already, since a second rounding would lose quality unseen. Reading
// a tensor throws if it holds NaN, an infinity, or a value too large for its new format.
containers::TensorSet quantize(const ModelFile& file, const TypeMix& mix,
                               platform::WorkerPool& pool);

}  // namespace idaten::llm
