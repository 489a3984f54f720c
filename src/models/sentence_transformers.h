// What a Hugging Face folder declares in the files of sentence-transformers.
#pragma once

#include <filesystem>
#include <optional>

#include "models/embedding_config.h"

namespace idaten::models {

// Without a modules.json, a decoder gives nothing, and an encoder the defaults of
// sentence-transformers. Throws Unsupported, with its name, for a module or an option that is not
// implemented.
std::optional<EmbeddingConfig> read_sentence_transformers(const std::filesystem::path& folder,
                                                          bool is_encoder);

}  // namespace idaten::models
