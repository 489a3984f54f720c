#include "llm/gguf_vocabulary.h"

#include <algorithm>
#include <array>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "llm/gguf_word_piece.h"
#include "text/tokenizer/alphabet.h"
#include "text/tokenizer/merges.h"
#include "text/tokenizer/split_pattern.h"

namespace idaten::llm {
namespace {

using containers::Metadata;
using text::AddedToken;
using text::Alphabet;
using text::EnsureSpace;
using text::TokenId;
using text::TokenKind;
using text::Vocabulary;

std::string standard_key(std::string_view name) {
  return formatted("tokenizer.ggml.{}", name);
}

std::string id_key(std::string_view role) {
  return standard_key(formatted("{}_token_id", role));
}

// For what the standard keys cannot say. Other readers pass over these.
std::string own_key(std::string_view name) {
  return formatted("tokenizer.idaten.{}", name);
}

// The values of tokenizer.ggml.token_type.
enum TokenType : int32_t { Normal = 1, Unknown, Control, UserDefined, Unused, Byte };

constexpr std::array<std::pair<TokenType, TokenKind>, 6> token_types = {{
    {Normal, TokenKind::Normal},
    {Control, TokenKind::Control},
    {Unknown, TokenKind::Control},
    {UserDefined, TokenKind::UserDefined},
    {Unused, TokenKind::Unused},
    {Byte, TokenKind::Byte},
}};

constexpr std::array<std::pair<std::string_view, bool AddedToken::*>, 4> added_token_options = {{
    {"strip_left_token_ids", &AddedToken::strip_left},
    {"strip_right_token_ids", &AddedToken::strip_right},
    {"single_word_token_ids", &AddedToken::single_word},
    {"normalized_token_ids", &AddedToken::normalized},
}};

// Calls `visit(name, flag)` for the flags that have a key of our own.
void visit_own_flags(auto& vocabulary, const auto& visit) {
  visit("nfc", vocabulary.normalization.nfc);
  visit("prepend_space", vocabulary.normalization.prepend_space);
  visit("mark_spaces", vocabulary.normalization.mark_spaces);
  visit("ignore_merges", vocabulary.ignore_merges);
  visit("fuse_unknown", vocabulary.fuse_unknown);
}

// GGUF stores no patterns, only a name that stands for a publisher's choices.
struct PreTokenizer {
  std::vector<std::string_view> names;  // The first is the one that is written.
  std::vector<std::string_view> patterns;
  bool nfc = false;
  bool ignore_merges = false;
  bool add_bos = false;
};

const std::vector<PreTokenizer>& pre_tokenizers() {
  using namespace text::patterns;
  static const std::vector<PreTokenizer> table = {
      {.names = {"gpt-2", "phi-2"}, .patterns = {byte_level}},
      {.names = {"smollm", "starcoder", "refact"}, .patterns = {digit, byte_level}},
      {.names = {"qwen2", "deepseek-r1-qwen"}, .patterns = {qwen2}, .nfc = true},
      {.names = {"qwen35"}, .patterns = {qwen35}, .nfc = true},
      {.names = {"llama-bpe", "llama3", "llama-v3"},
       .patterns = {llama3},
       .ignore_merges = true,
       .add_bos = true},
      {.names = {"smaug-bpe", "dbrx"}, .patterns = {llama3}},
      {.names = {"tekken"}, .patterns = {tekken}, .ignore_merges = true, .add_bos = true},
      {.names = {"gpt-4o"}, .patterns = {gpt4o}},
      {.names = {"minicpm5"}, .patterns = {R"(\p{N}{1,3})", minicpm5}, .ignore_merges = true},
      // No publisher's: llama.cpp's guess for files from before the key existed.
      {.names = {"default"}, .patterns = {R"([\p{P}$+<=>^~|]+)", byte_level, digits, "[0-9]{3}"}},
  };
  return table;
}

void apply_pre_tokenizer(std::string_view name, Vocabulary& vocabulary) {
  for (const PreTokenizer& known : pre_tokenizers()) {
    if (std::ranges::find(known.names, name) != known.names.end()) {
      vocabulary.split_patterns.assign(known.patterns.begin(), known.patterns.end());
      vocabulary.normalization.nfc = known.nfc;
      vocabulary.ignore_merges = known.ignore_merges;
      vocabulary.add_bos = known.add_bos;
      return;
    }
  }
  fail(ErrorCode::Unsupported, "the pre-tokenizer {:?} ({}) is not supported", name,
       standard_key("pre"));
}

std::string_view pre_tokenizer_name(const Vocabulary& vocabulary) {
  if (vocabulary.alphabet != Alphabet::ByteLevel) {
    return "default";
  }
  const PreTokenizer* best = nullptr;
  for (const PreTokenizer& known : pre_tokenizers()) {
    if (std::ranges::equal(known.patterns, vocabulary.split_patterns) &&
        (best == nullptr || known.ignore_merges == vocabulary.ignore_merges)) {
      best = &known;
    }
  }
  if (best == nullptr) {
    fail(ErrorCode::Unsupported,
         "GGUF stores a pre-tokenizer by name, and none is known for this model's patterns");
  }
  return best->names.front();
}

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

std::optional<TokenId> find_added(const Vocabulary& vocabulary, std::string_view spelling) {
  for (const AddedToken& token : vocabulary.added_tokens) {
    if (vocabulary.spellings[token.id] == spelling) {
      return token.id;
    }
  }
  return std::nullopt;
}

// Phi-3's other added tokens swallow the white space after them, for which GGUF has no key.
constexpr std::array<std::string_view, 3> phi3_plain_tokens = {"<unk>", "<s>", "<|endoftext|>"};

bool is_phi3(const Metadata& metadata, const Vocabulary& vocabulary) {
  const auto has = [&](std::string_view spelling) {
    return find_added(vocabulary, spelling).has_value();
  };
  return metadata.text("general.architecture") == "phi3" &&
         vocabulary.alphabet == Alphabet::SentencePiece && has("</s>") &&
         std::ranges::all_of(phi3_plain_tokens, has);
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
