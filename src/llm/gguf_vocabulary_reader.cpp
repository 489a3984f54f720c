// Reads a vocabulary from a GGUF file's keys.
#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "llm/gguf_vocabulary.h"
#include "llm/gguf_vocabulary_keys.h"
#include "llm/gguf_word_piece.h"
#include "text/tokenizer/merges.h"

namespace idaten::llm {
namespace {

using containers::Metadata;
using text::AddedToken;
using text::Alphabet;
using text::EnsureSpace;
using text::TokenId;
using text::TokenKind;
using text::Vocabulary;

void read_model(const Metadata& metadata, Vocabulary& vocabulary) {
  const std::string model = metadata.text(standard_key("model")).value_or("none");
  if (model == "gpt2") {
    apply_pre_tokenizer(metadata.text(standard_key("pre")).value_or("default"), vocabulary);
  } else if (model == "llama" || model == "gemma4") {
    vocabulary.alphabet = Alphabet::SentencePiece;
    vocabulary.normalization.prepend_space =
        metadata.flag(standard_key("add_space_prefix")).value_or(model == "llama");
    vocabulary.fuse_unknown = true;
    vocabulary.add_bos = true;
  } else if (model == "bert") {
    vocabulary.alphabet = Alphabet::WordPiece;
  } else if (model == "none" || model == "no_vocab") {
    fail(ErrorCode::Unsupported, "the file has no tokenizer ({} is {:?})", standard_key("model"),
         model);
  } else {
    fail(ErrorCode::Unsupported,
         "the tokenizer model {:?} is not supported; bert, gemma4, gpt2 and llama are", model);
  }
}

template <typename Element>
const std::vector<Element>& required_list(const Metadata& metadata, std::string_view name) {
  const auto* list = metadata.list<Element>(standard_key(name));
  if (list == nullptr) {
    fail(ErrorCode::InvalidFile, "the key {} is missing", standard_key(name));
  }
  return *list;
}

template <typename Element>
std::vector<Element> per_token(const Metadata& metadata, std::string_view name, size_t tokens,
                               Element fallback) {
  const auto* list = metadata.list<Element>(standard_key(name));
  if (list != nullptr && list->size() < tokens) {
    fail(ErrorCode::InvalidFile, "{} has {} entries for {} tokens", standard_key(name),
         list->size(), tokens);
  }
  return list != nullptr ? *list : std::vector<Element>(tokens, fallback);
}

void read_tokens(const Metadata& metadata, Vocabulary& vocabulary) {
  vocabulary.spellings = required_list<std::string>(metadata, "tokens");
  const auto types = per_token<int32_t>(metadata, "token_type", vocabulary.size(), Normal);
  for (TokenId id = 0; vocabulary.contains(id); ++id) {
    const auto type =
        std::ranges::find(token_types, types[id], [](auto pair) -> int32_t { return pair.first; });
    if (type == token_types.end()) {
      fail(ErrorCode::InvalidFile, "token {} has the unknown type {}", id, types[id]);
    }
    vocabulary.kinds.push_back(type->second);
    if (type->second == TokenKind::Control || type->second == TokenKind::UserDefined) {
      vocabulary.added_tokens.push_back({id});
    }
  }
}

// Merges, where a SentencePiece file has them too, are the publisher's and say more than scores.
void read_merges(const Metadata& metadata, Vocabulary& vocabulary) {
  if (vocabulary.alphabet == Alphabet::SentencePiece &&
      metadata.list<std::string>(standard_key("merges")) == nullptr) {
    const auto scores = per_token(metadata, "scores", vocabulary.size(), 0.0F);
    vocabulary.merges = text::merges_from_scores(vocabulary, scores);
    return;
  }
  const auto& lines = required_list<std::string>(metadata, "merges");
  // Converters respell some tokens, which leaves merges that can never apply.
  vocabulary.merges = text::resolve_merges(
      text::SpellingIndex(vocabulary.spellings), lines.size(),
      [&](size_t rank) { return text::SpelledMerge::parse(lines[rank]); },
      [](text::SpelledMerge /*unknown*/) {});
}

// An id out of range is how some converters write "none".
std::optional<TokenId> read_id(const Metadata& metadata, std::string_view role,
                               const Vocabulary& vocabulary, TokenId fallback = -1) {
  const double id = metadata.number(id_key(role)).value_or(fallback);
  const bool is_valid = id >= 0 && id < static_cast<double>(vocabulary.size());
  return is_valid ? std::optional(static_cast<TokenId>(id)) : std::nullopt;
}

bool has_own_keys(const Metadata& metadata) {
  return metadata.count(own_key("ensure_space")).has_value();
}

void read_roles(const Metadata& metadata, Vocabulary& vocabulary) {
  const bool is_ours = has_own_keys(metadata);
  const bool has_defaults = !is_ours && metadata.text(standard_key("model")) == "llama";
  const auto by_default = [&](TokenId id) { return has_defaults ? id : -1; };
  // Other converters name an unknown token even for a byte-level model that never emits one.
  if (is_ours || vocabulary.alphabet == Alphabet::SentencePiece) {
    vocabulary.unknown = read_id(metadata, "unknown", vocabulary, by_default(0));
  }
  vocabulary.bos = read_id(metadata, "bos", vocabulary, by_default(1));
  vocabulary.eos = read_id(metadata, "eos", vocabulary, by_default(2));
  vocabulary.add_bos = metadata.flag(standard_key("add_bos_token"))
                           .value_or(vocabulary.add_bos && vocabulary.bos.has_value());
  vocabulary.add_eos = metadata.flag(standard_key("add_eos_token")).value_or(false);
  // Gemma 4's first files say that it needs no BOS, and llama.cpp overrides them too.
  if (!is_ours && metadata.text(standard_key("model")) == "gemma4") {
    vocabulary.add_bos = vocabulary.bos.has_value();
  }
}

void strip_as_phi3(Vocabulary& vocabulary) {
  for (AddedToken& token : vocabulary.added_tokens) {
    token.strip_right = std::ranges::count(phi3_plain_tokens, vocabulary.spellings[token.id]) == 0;
  }
}

void read_end_tokens(const Metadata& metadata, Vocabulary& vocabulary) {
  const auto* full_list = metadata.list<TokenId>(own_key("end_token_ids"));
  if (full_list != nullptr) {
    vocabulary.end_tokens = *full_list;
  }
  for (const auto id : {vocabulary.eos, read_id(metadata, "eot", vocabulary),
                        read_id(metadata, "eom", vocabulary)}) {
    if (id) {
      vocabulary.add_end_token(*id);
    }
  }
  if (full_list != nullptr) {
    return;
  }
  // Most files name only EOS, and count on their reader to know the others.
  constexpr auto well_known = std::to_array<std::string_view>(
      {"<|endoftext|>", "<|im_end|>", "<|end_of_text|>", "<|eot_id|>", "<|eom_id|>", "<|end|>",
       "<end_of_turn>", "<eos>", "<turn|>", "<|tool_response>", "<|return|>", "<|call|>"});
  for (const AddedToken& token : vocabulary.added_tokens) {
    if (std::ranges::find(well_known, vocabulary.spellings[token.id]) != well_known.end()) {
      vocabulary.add_end_token(token.id);
    }
  }
  // In harmony, it ends only one message of a reply.
  if (find_added(vocabulary, "<|return|>") && find_added(vocabulary, "<|call|>")) {
    std::erase(vocabulary.end_tokens, find_added(vocabulary, "<|end|>"));
  }
}

void read_own_keys(const Metadata& metadata, Vocabulary& vocabulary) {
  visit_own_flags(vocabulary, [&](std::string_view name, bool& flag) {
    flag = metadata.flag(own_key(name)).value_or(flag);
  });
  const uint64_t ensure_space = metadata.count(own_key("ensure_space")).value_or(0);
  if (ensure_space > static_cast<uint64_t>(EnsureSpace::Always)) {
    fail(ErrorCode::InvalidFile, "{} has the unknown value {}", own_key("ensure_space"),
         ensure_space);
  }
  vocabulary.ensure_space = static_cast<EnsureSpace>(ensure_space);
  if (const auto* patterns = metadata.list<std::string>(own_key("split_patterns"))) {
    vocabulary.split_patterns = *patterns;
  }
  if (const auto* ids = metadata.list<TokenId>(own_key("normal_added_token_ids"))) {
    for (const TokenId id : *ids) {
      vocabulary.added_tokens.push_back({id});
    }
  }
  for (const auto& [name, option] : added_token_options) {
    if (const auto* sorted_ids = metadata.list<TokenId>(own_key(name))) {
      for (AddedToken& token : vocabulary.added_tokens) {
        token.*option = std::ranges::binary_search(*sorted_ids, token.id);
      }
    }
  }
}

}  // namespace

Vocabulary read_vocabulary(const Metadata& metadata) {
  Vocabulary vocabulary;
  read_model(metadata, vocabulary);
  read_tokens(metadata, vocabulary);
  if (vocabulary.alphabet == Alphabet::WordPiece) {
    read_word_piece(metadata, vocabulary);
  } else {
    read_merges(metadata, vocabulary);
    read_roles(metadata, vocabulary);
  }
  read_end_tokens(metadata, vocabulary);
  if (!has_own_keys(metadata) && is_phi3(metadata, vocabulary)) {
    strip_as_phi3(vocabulary);
  }
  read_own_keys(metadata, vocabulary);
  vocabulary.validate();
  return vocabulary;
}

}  // namespace idaten::llm
