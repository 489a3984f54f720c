// Applies a vocabulary's normalisation, to input and to the spellings that are looked for in it.
#pragma once

#include "text/tokenizer/marked_text.h"
#include "text/tokenizer/vocabulary.h"

namespace idaten::text {

// `text` is valid UTF-8.
MarkedText normalize(const Normalization& normalization, MarkedText text);

}  // namespace idaten::text
