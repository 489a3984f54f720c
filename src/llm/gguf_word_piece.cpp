#include "llm/gguf_word_piece.h"

#include <algorithm>
#include <initializer_list>
#include <string>
#include <vector>

#include "base/error.h"
#include "text/tokenizer/alphabet.h"
#include "text/tokenizer/word_piece.h"

namespace idaten::llm {
namespace {

constexpr const char* lowercase_key = "tokenizer.ggml.normalizer.lowercase";
constexpr const char* strip_accents_key = "tokenizer.ggml.normalizer.strip_accents";
constexpr const char* clean_key = "tokenizer.idaten.clean_text";
constexpr const char* ideographs_key = "tokenizer.idaten.space_ideographs";
constexpr const char* longest_word_key = "tokenizer.idaten.longest_word";
constexpr const char* separator_role = "seperator";  // As GGUF spells it.

// Of the first of these roles that the file gives one to. The fallbacks are those of BERT itself.
text::TokenId first_id(const containers::Metadata& metadata,
                       std::initializer_list<const char*> roles, text::TokenId fallback) {
  for (const char* role : roles) {
    if (const auto id = metadata.count(formatted("tokenizer.ggml.{}_token_id", role))) {
      return static_cast<text::TokenId>(std::min<uint64_t>(*id, INT32_MAX));
    }
  }
  return fallback;
}

}  // namespace

void read_word_piece(const containers::Metadata& metadata, text::Vocabulary& vocabulary) {
  for (text::TokenId id = 0; vocabulary.contains(id); ++id) {
    std::string& spelling = vocabulary.spellings[id];
    if (spelling.starts_with(text::space_mark)) {
      spelling.erase(0, text::space_mark.size());
    } else if (vocabulary.kinds[id] == text::TokenKind::Normal) {
      spelling.insert(0, text::continuation_mark);
    }
  }
  const bool lowercase = metadata.flag(lowercase_key).value_or(true);
  vocabulary.normalization.bert = {metadata.flag(clean_key).value_or(true),
                                   metadata.flag(ideographs_key).value_or(true),
                                   metadata.flag(strip_accents_key).value_or(lowercase), lowercase};
  vocabulary.longest_word =
      static_cast<size_t>(metadata.count(longest_word_key).value_or(vocabulary.longest_word));
  vocabulary.unknown = first_id(metadata, {"unknown"}, 100);
  vocabulary.bos = first_id(metadata, {"cls", "bos"}, 101);
  vocabulary.eos = first_id(metadata, {separator_role, "eos"}, 102);
  vocabulary.add_bos = vocabulary.add_eos = true;
}

void write_word_piece(const text::Vocabulary& vocabulary, containers::Metadata& metadata) {
  if (!vocabulary.add_bos || !vocabulary.add_eos) {
    fail(ErrorCode::Unsupported, "in GGUF, WordPiece always puts a token on each side of a text");
  }
  std::vector<std::string> spellings = *metadata.list<std::string>("tokenizer.ggml.tokens");
  for (text::TokenId id = 0; vocabulary.contains(id); ++id) {
    const text::TokenKind kind = vocabulary.kinds[id];
    if (kind == text::TokenKind::Normal && spellings[id].starts_with(text::continuation_mark) &&
        spellings[id] != text::continuation_mark) {
      spellings[id].erase(0, text::continuation_mark.size());
    } else if (kind != text::TokenKind::Control) {
      spellings[id].insert(0, text::space_mark);
    }
  }
  metadata.set("tokenizer.ggml.model", std::string("bert"));
  metadata.set("tokenizer.ggml.tokens", std::move(spellings));
  metadata.erase("tokenizer.ggml.merges");
  metadata.set(formatted("tokenizer.ggml.{}_token_id", separator_role),
               static_cast<uint32_t>(*vocabulary.eos));
  const text::BertNormalization bert =
      vocabulary.normalization.bert.value_or(text::BertNormalization{false, false, false, false});
  metadata.set(clean_key, bert.clean);
  metadata.set(ideographs_key, bert.space_ideographs);
  metadata.set(strip_accents_key, bert.strip_accents);
  metadata.set(lowercase_key, bert.lowercase);
  metadata.set(longest_word_key, uint64_t{vocabulary.longest_word});
}

}  // namespace idaten::llm
