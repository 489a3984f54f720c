// What is particular to a WordPiece vocabulary in GGUF, which marks the piece that starts a word
// with U+2581, and leaves the others unmarked.
#pragma once

#include "containers/metadata.h"
#include "text/tokenizer/vocabulary.h"

namespace idaten::llm {

// Completes a vocabulary that has its tokens, as the file spells them.
void read_word_piece(const containers::Metadata& metadata, text::Vocabulary& vocabulary);
// Amends the keys that have been written as for any other vocabulary.
void write_word_piece(const text::Vocabulary& vocabulary, containers::Metadata& metadata);

}  // namespace idaten::llm
