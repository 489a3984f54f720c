// A model's settings and weights, in GGUF's names and conventions whatever file they came from. So
// a family is built once for both kinds of file, and converting a folder is just writing it out.
#pragma once

#include <filesystem>

#include "containers/tensor_set.h"

namespace idaten::models {

using Checkpoint = containers::TensorSet;

// Lists the tokens that a model must never generate, as i32.
inline constexpr const char* suppressed_tokens_key = "tokenizer.ggml.suppress_tokens";

// `path` is a GGUF file or a Hugging Face folder. No weights are read yet. A folder's tokenizer is
// not part of the result.
Checkpoint open_checkpoint(const std::filesystem::path& path);

}  // namespace idaten::models
