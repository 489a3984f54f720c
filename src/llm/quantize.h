// Restating a model as the contents of a GGUF file with another weight format.
#pragma once

#include "llm/model.h"
#include "llm/type_mix.h"

namespace idaten::llm {

// As convert_weights, with the vocabulary and the chat template added. Tensors are converted on the
// pool, which must outlive the result.
containers::TensorSet quantize(const ModelFile& file, const TypeMix& mix,
                               platform::WorkerPool& pool);

}  // namespace idaten::llm
