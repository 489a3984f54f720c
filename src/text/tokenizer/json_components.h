// Maps the components that surround the model in tokenizer.json onto a Vocabulary.
#pragma once

#include "json/json_file.h"
#include "text/tokenizer/vocabulary.h"

namespace idaten::text {

// Reads the normaliser, pre-tokenizer, post-processor and decoder of `file` into a vocabulary that
// has its tokens already. Throws Unsupported, with its name, for one that is not implemented.
void read_components(const Json& file, Vocabulary& vocabulary);

}  // namespace idaten::text
