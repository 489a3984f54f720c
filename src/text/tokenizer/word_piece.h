// BERT's tokenizer: its normaliser, its words, and the longest pieces that spell each word.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/list_index.h"
#include "text/tokenizer/vocabulary.h"

namespace idaten::text {

// Starts the spelling of a piece that continues a word.
inline constexpr std::string_view continuation_mark = "##";

// `text` is valid UTF-8.
void append_bert_normalized(const BertNormalization& options, std::string_view text,
                            std::string& out);

class WordPieceEncoder {
 public:
  // `vocabulary` must outlive the encoder, and have an unknown token.
  explicit WordPieceEncoder(const Vocabulary& vocabulary);

  // White space separates words, and each punctuation mark is one. `text` is valid UTF-8.
  void encode(std::string_view text, std::vector<TokenId>& out) const;

 private:
  bool append_pieces(std::string_view word, std::vector<TokenId>& out) const;

  const Vocabulary& vocabulary_;
  SpellingIndex tokens_;
  size_t longest_spelling_ = 0;
};

}  // namespace idaten::text
