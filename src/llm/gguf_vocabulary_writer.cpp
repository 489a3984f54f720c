// Writes a vocabulary as a GGUF file's keys.
#include <algorithm>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "llm/gguf_vocabulary.h"
#include "llm/gguf_vocabulary_keys.h"
#include "llm/gguf_word_piece.h"
#include "text/tokenizer/alphabet.h"
#include "text/tokenizer/merges.h"

namespace idaten::llm {
namespace {

using containers::Metadata;
using text::AddedToken;
using text::Alphabet;
using text::TokenId;
using text::TokenKind;
using text::Vocabulary;

// llama.cpp would print the space marks of a user-defined token as they are spelled.
bool stays_normal(const Vocabulary& vocabulary, TokenId id) {
  return vocabulary.alphabet == Alphabet::SentencePiece &&
         vocabulary.kinds[id] == TokenKind::Normal &&
         vocabulary.spellings[id].find(text::space_mark) != std::string::npos;
}

// Only scores give equal ranks, and only scores can restore them.
bool has_equal_ranks(const Vocabulary& vocabulary) {
  return std::ranges::adjacent_find(vocabulary.merges, {}, &text::Merge::rank) !=
         vocabulary.merges.end();
}

// As "gemma4", llama.cpp follows the merges instead of the scores, and always adds BOS.
std::string model_name(const Vocabulary& vocabulary, const Metadata& metadata) {
  if (vocabulary.alphabet == Alphabet::ByteLevel) {
    return "gpt2";
  }
  const bool is_gemma4 = metadata.text("general.architecture") == "gemma4" && vocabulary.bos &&
                         !vocabulary.adds_leading_space() && !has_equal_ranks(vocabulary);
  return is_gemma4 ? "gemma4" : "llama";
}

void write_tokens(const Vocabulary& vocabulary, size_t rows, Metadata& metadata) {
  std::vector<std::string> spellings = vocabulary.spellings;
  spellings.resize(rows);
  std::vector<int32_t> types(rows, Unused);
  for (size_t id = 0; id < rows; ++id) {
    if (id < vocabulary.size()) {
      types[id] = std::ranges::find(token_types, vocabulary.kinds[id], [](auto pair) {
                    return pair.second;
                  })->first;
    }
    // llama.cpp insists that all spellings differ.
    if (spellings[id].empty()) {
      spellings[id] = formatted("[PAD{}]", id);
    }
  }
  for (const AddedToken& token : vocabulary.added_tokens) {
    if (types[token.id] == Normal && !stays_normal(vocabulary, token.id)) {
      types[token.id] = UserDefined;
    }
  }
  if (vocabulary.unknown && types[*vocabulary.unknown] == Control) {
    types[*vocabulary.unknown] = Unknown;
  }
  metadata.set(standard_key("tokens"), std::move(spellings));
  metadata.set(standard_key("token_type"), std::move(types));
}

void write_merges(const Vocabulary& vocabulary, size_t rows, Metadata& metadata) {
  if (vocabulary.alphabet == Alphabet::SentencePiece) {
    std::vector<float> scores = text::scores_from_merges(vocabulary);
    scores.resize(rows);
    metadata.set(standard_key("scores"), std::move(scores));
    if (has_equal_ranks(vocabulary)) {
      return;
    }
  }
  std::vector<std::string> lines;
  lines.reserve(vocabulary.merges.size());
  for (const text::Merge& merge : vocabulary.merges) {
    lines.push_back(vocabulary.spellings[merge.left] + " " + vocabulary.spellings[merge.right]);
  }
  metadata.set(standard_key("merges"), std::move(lines));
}

void write_roles(const Vocabulary& vocabulary, Metadata& metadata) {
  const auto write_id = [&](std::string_view role, std::optional<TokenId> id) {
    if (id) {
      metadata.set(id_key(role), static_cast<uint32_t>(*id));
    } else {
      metadata.erase(id_key(role));
    }
  };
  write_id("unknown", vocabulary.unknown);
  write_id("bos", vocabulary.bos);
  write_id("eos", vocabulary.eos);
  // llama.cpp stops at either of these two, and knows most end tokens by their spelling anyway.
  std::vector<TokenId> others = vocabulary.end_tokens;
  std::erase(others, vocabulary.eos);
  write_id("eot", others.empty() ? std::nullopt : std::optional(others.back()));
  write_id("eom", others.size() < 2 ? std::nullopt : std::optional(others[others.size() - 2]));
  metadata.set(standard_key("add_bos_token"), vocabulary.add_bos);
  metadata.set(standard_key("add_eos_token"), vocabulary.add_eos);
}

void write_own_keys(const Vocabulary& vocabulary, Metadata& metadata) {
  // The `gguf` package cannot copy an empty list.
  const auto write_list = [&](std::string_view name, const auto& list) {
    if (!list.empty()) {
      metadata.set(own_key(name), list);
    }
  };
  visit_own_flags(vocabulary,
                  [&](std::string_view name, bool flag) { metadata.set(own_key(name), flag); });
  metadata.set(own_key("ensure_space"), static_cast<uint32_t>(vocabulary.ensure_space));
  write_list("split_patterns", vocabulary.split_patterns);
  write_list("end_token_ids", vocabulary.end_tokens);
  const auto write_added = [&](std::string_view name, const auto& is_listed) {
    std::vector<TokenId> ids;
    for (const AddedToken& token : vocabulary.added_tokens) {
      if (std::invoke(is_listed, token)) {
        ids.push_back(token.id);
      }
    }
    std::ranges::sort(ids);
    write_list(name, ids);
  };
  for (const auto& [name, option] : added_token_options) {
    write_added(name, option);
  }
  write_added("normal_added_token_ids",
              [&](const AddedToken& token) { return stays_normal(vocabulary, token.id); });
}

// Gemma 3's text models have no row for its last added token, which stands for an image.
Vocabulary fitted(Vocabulary vocabulary, size_t rows) {
  vocabulary.validate();
  const auto is_beyond = [&](const AddedToken& token) {
    return std::cmp_greater_equal(token.id, rows);
  };
  if (vocabulary.size() > rows + std::erase_if(vocabulary.added_tokens, is_beyond)) {
    fail(ErrorCode::InvalidArgument, "the tokenizer has {} tokens, but the model embeds only {}",
         vocabulary.size(), rows);
  }
  vocabulary.spellings.resize(std::min(vocabulary.size(), rows));
  vocabulary.kinds.resize(vocabulary.size());
  vocabulary.validate();
  return vocabulary;
}

}  // namespace

void write_vocabulary(const Vocabulary& whole, size_t embedding_rows, Metadata& metadata) {
  const Vocabulary vocabulary = fitted(whole, embedding_rows);
  metadata.set(standard_key("pre"), std::string(pre_tokenizer_name(vocabulary)));
  metadata.set(standard_key("model"), model_name(vocabulary, metadata));
  metadata.set(standard_key("add_space_prefix"), vocabulary.adds_leading_space());
  write_tokens(vocabulary, embedding_rows, metadata);
  write_merges(vocabulary, embedding_rows, metadata);
  write_roles(vocabulary, metadata);
  write_own_keys(vocabulary, metadata);
  // llama.cpp knows Phi-3's tokens by the model's name.
  if (is_phi3(metadata, vocabulary) && !metadata.text("general.name")) {
    metadata.set("general.name", std::string("Phi3"));
  }
  if (vocabulary.alphabet == Alphabet::WordPiece) {
    write_word_piece(vocabulary, metadata);
  }
}

}  // namespace idaten::llm
