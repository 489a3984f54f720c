// Converts between a vocabulary and the tokenizer keys of a GGUF file.
#pragma once

#include <cstddef>

#include "containers/metadata.h"
#include "text/tokenizer/vocabulary.h"

namespace idaten::llm {

// Throws Unsupported for a tokenizer model or pre-tokenizer that is not implemented.
text::Vocabulary read_vocabulary(const containers::Metadata& metadata);

// Pads the token list to `embedding_rows`, as llama.cpp requires. `metadata` may be that of the
// file the vocabulary came from; its chat template is left alone.
// Throws Unsupported if GGUF has no name for the way the vocabulary splits words.
void write_vocabulary(const text::Vocabulary& whole, size_t embedding_rows,
                      containers::Metadata& metadata);

}  // namespace idaten::llm
