// Small vocabularies, and a way to read their tokens, for tests whose answers are worked by eye.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "text/tokenizer/alphabet.h"
#include "text/tokenizer/split_pattern.h"
#include "text/tokenizer/tokenizer.h"

namespace idaten::testing {

struct ToyVocabulary : text::Vocabulary {
  // Every byte is a token, with the byte's value as its id.
  static ToyVocabulary byte_level() {
    ToyVocabulary toy;
    toy.split_patterns.emplace_back(text::patterns::byte_level);
    for (int byte = 0; byte < 256; ++byte) {
      std::string spelling;
      append_spelled(toy.alphabet, std::string(1, static_cast<char>(byte)), spelling);
      toy.token(spelling);
    }
    return toy;
  }

  // Llama 2's conventions, with a handful of characters.
  static ToyVocabulary sentencepiece() {
    ToyVocabulary toy;
    toy.alphabet = text::Alphabet::SentencePiece;
    toy.normalization = {.prepend_space = true, .mark_spaces = true};
    toy.unknown = toy.add("<unk>", text::TokenKind::Control);
    toy.bos = toy.add("<s>", text::TokenKind::Control);
    toy.eos = toy.add("</s>", text::TokenKind::Control);
    for (int byte = 0; byte < 256; ++byte) {
      toy.token(fmt::format("<0x{:02X}>", byte), text::TokenKind::Byte);
    }
    for (const char* character : {"▁", "a", "b", "c", "<", "s", ">"}) {
      toy.token(character);
    }
    return toy;
  }

  // The id of a spelling, which is appended if it is new.
  text::TokenId token(const std::string& spelling, text::TokenKind kind = text::TokenKind::Normal) {
    const auto id = std::ranges::find(spellings, spelling) - spellings.begin();
    if (!contains(id)) {
      spellings.push_back(spelling);
      kinds.push_back(kind);
    }
    return static_cast<text::TokenId>(id);
  }

  text::TokenId add(const std::string& spelling, text::TokenKind kind,
                    text::AddedToken options = {}) {
    options.id = token(spelling, kind);
    added_tokens.push_back(options);
    return options.id;
  }

  void merge(const std::string& left, const std::string& right) {
    const auto rank = static_cast<uint32_t>(merges.size());
    merges.push_back({token(left), token(right), token(left + right), rank});
  }
};

// The spellings of the tokens of `input`, with a space between them.
inline std::string pieces(const text::Vocabulary& vocabulary, std::string_view input,
                          const std::vector<text::ByteRange>& literal = {},
                          const text::Markup& markup = {}) {
  const text::Tokenizer tokenizer(vocabulary);
  std::string joined;
  for (const text::TokenId id : tokenizer.encode(input, literal, markup)) {
    joined.append(joined.empty() ? "" : " ").append(tokenizer.spelling(id));
  }
  return joined;
}

}  // namespace idaten::testing
