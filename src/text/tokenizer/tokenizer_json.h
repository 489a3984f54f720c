// Reads the tokenizer of a Hugging Face model folder.
#pragma once

#include <filesystem>

#include "text/tokenizer/vocabulary.h"

namespace idaten::text {

// Needs tokenizer.json. Takes BOS, EOS and the end tokens from whichever of tokenizer_config.json,
// special_tokens_map.json, generation_config.json and config.json exist. Throws Unsupported, with
// its name, for a component that is not implemented.
Vocabulary read_tokenizer_folder(const std::filesystem::path& folder);

}  // namespace idaten::text
