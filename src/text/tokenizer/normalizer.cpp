#include "text/tokenizer/normalizer.h"

#include "text/tokenizer/alphabet.h"
#include "text/tokenizer/word_piece.h"
#include "text/unicode.h"

namespace idaten::text {

MarkedText normalize(const Normalization& normalization, MarkedText text) {
  if (normalization.nfc) {
    text.rewrite(append_nfc);
  }
  if (normalization.prepend_space) {
    text.prepend(space_mark);
  }
  if (normalization.mark_spaces) {
    text.rewrite([](std::string_view part, std::string& out) {
      append_spelled(Alphabet::SentencePiece, part, out);
    });
  }
  if (normalization.bert) {
    text.rewrite([&](std::string_view part, std::string& out) {
      append_bert_normalized(*normalization.bert, part, out);
    });
  }
  return text;
}

}  // namespace idaten::text
