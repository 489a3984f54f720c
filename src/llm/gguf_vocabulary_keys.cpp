#include "llm/gguf_vocabulary_keys.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "text/tokenizer/split_pattern.h"

namespace idaten::llm {
namespace {

using containers::Metadata;
using text::AddedToken;
using text::Alphabet;
using text::TokenId;
using text::Vocabulary;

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

}  // namespace

std::string standard_key(std::string_view name) {
  return formatted("tokenizer.ggml.{}", name);
}

std::string id_key(std::string_view role) {
  return standard_key(formatted("{}_token_id", role));
}

std::string own_key(std::string_view name) {
  return formatted("tokenizer.idaten.{}", name);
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

std::optional<TokenId> find_added(const Vocabulary& vocabulary, std::string_view spelling) {
  for (const AddedToken& token : vocabulary.added_tokens) {
    if (vocabulary.spellings[token.id] == spelling) {
      return token.id;
    }
  }
  return std::nullopt;
}

bool is_phi3(const Metadata& metadata, const Vocabulary& vocabulary) {
  const auto has = [&](std::string_view spelling) {
    return find_added(vocabulary, spelling).has_value();
  };
  return metadata.text("general.architecture") == "phi3" &&
         vocabulary.alphabet == Alphabet::SentencePiece && has("</s>") &&
         std::ranges::all_of(phi3_plain_tokens, has);
}

}  // namespace idaten::llm
