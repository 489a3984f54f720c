#include "text/tokenizer/tokenizer_json.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "json/json_file.h"
#include "text/tokenizer/alphabet.h"
#include "text/tokenizer/json_components.h"
#include "text/tokenizer/list_index.h"
#include "text/tokenizer/merges.h"
#include "text/tokenizer/word_piece.h"

namespace idaten::text {
namespace {

// Bounds the memory that one stray id can claim. Large vocabularies have a sixteenth of this.
constexpr size_t max_tokens = size_t{1} << 22;

// Takes model.vocab and model.merges while the file is parsed. As a tree they would be several
// times the size of the finished tokenizer.
class ModelTables {
 public:
  explicit ModelTables(Vocabulary& vocabulary) : vocabulary_(vocabulary) {}

  bool take(std::span<const std::string> keys, const Json& value) {
    if (keys.size() != 3 || keys[0] != "model") {
      return false;
    }
    if (keys[1] == "merges") {
      take_merge(value);
      return true;
    }
    // Unigram lists [token, score] pairs here. It is refused later, by name.
    if (keys[1] == "vocab" && !value.is_array()) {
      take_token(keys[2], value);
    }
    return keys[1] == "vocab";
  }

  // The merges may precede the tokens in the file, so they are looked up at the end.
  void resolve_merges(const SpellingIndex& tokens) const {
    std::string_view rest = halves_;
    const auto next = [&](size_t rank) {
      const auto [left_size, right_size] = half_sizes_[rank];
      const SpelledMerge spelled = {rest.substr(0, left_size), rest.substr(left_size, right_size)};
      rest.remove_prefix(left_size + right_size);
      return spelled;
    };
    vocabulary_.merges =
        text::resolve_merges(tokens, half_sizes_.size(), next, [](SpelledMerge merge) {
          fail(ErrorCode::InvalidFile,
               "the merge of {:?} and {:?} needs a token that is not in the vocabulary", merge.left,
               merge.right);
        });
  }

 private:
  void take_token(const std::string& spelling, const Json& value) {
    if (!value.is_number_unsigned() || value.get<uint64_t>() >= max_tokens) {
      fail(ErrorCode::InvalidFile, "the id of token {:?} is not a whole number below {}", spelling,
           max_tokens);
    }
    const auto id = value.get<size_t>();
    if (id >= vocabulary_.size()) {
      vocabulary_.spellings.resize(id + 1);
      vocabulary_.kinds.resize(id + 1, TokenKind::Unused);
    }
    if (std::exchange(vocabulary_.kinds[id], TokenKind::Normal) != TokenKind::Unused) {
      fail(ErrorCode::InvalidFile, "the tokens {:?} and {:?} both have id {}",
           vocabulary_.spellings[id], spelling, id);
    }
    vocabulary_.spellings[id] = spelling;
  }

  // Older files have "left right", newer ones ["left", "right"].
  void take_merge(const Json& value) {
    const auto text = [](const Json& string) -> std::string_view {
      return string.get_ref<const std::string&>();
    };
    const SpelledMerge merge = value.is_string()
                                   ? SpelledMerge::parse(text(value))
                                   : SpelledMerge{text(value.at(0)), text(value.at(1))};
    halves_.append(merge.left).append(merge.right);
    half_sizes_.emplace_back(merge.left.size(), merge.right.size());
  }

  Vocabulary& vocabulary_;
  std::string halves_;
  std::vector<std::pair<uint32_t, uint32_t>> half_sizes_;
};

// The oldest files give no type.
std::string type_of_model(const Json& model) {
  const char* likely = model.contains("merges")                     ? "BPE"
                       : model.contains("max_input_chars_per_word") ? "WordPiece"
                                                                    : "";
  return member_or<std::string>(model, "type", likely);
}

void read_word_piece_options(const Json& model, Vocabulary& vocabulary) {
  if (const std::string mark = text_member(model, "continuing_subword_prefix");
      mark != continuation_mark) {
    fail(ErrorCode::Unsupported,
         "WordPiece with the continuing_subword_prefix {:?} is not supported", mark);
  }
  vocabulary.alphabet = Alphabet::WordPiece;
  vocabulary.longest_word = member_or(model, "max_input_chars_per_word", vocabulary.longest_word);
}

void read_model_type(const Json& model, Vocabulary& vocabulary) {
  const std::string type = type_of_model(model);
  if (!model.contains("vocab")) {
    fail(ErrorCode::InvalidFile, "there is no model.vocab, so this is not a tokenizer");
  }
  if (type == "WordPiece") {
    read_word_piece_options(model, vocabulary);
    return;
  }
  if (type != "BPE") {
    fail(ErrorCode::Unsupported, "the tokenizer model {:?} is not supported; BPE and WordPiece are",
         type);
  }
  for (const char* option : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const Json& value = member(model, option);
    if (!value.is_null() && value != 0 && value != Json("")) {
      fail(ErrorCode::Unsupported, "BPE with {} is not supported", option);
    }
  }
}

void read_model_options(const Json& model, const SpellingIndex& tokens, Vocabulary& vocabulary) {
  vocabulary.ignore_merges = member_or(model, "ignore_merges", false);
  vocabulary.fuse_unknown = member_or(model, "fuse_unk", false);
  if (const std::string unknown = text_member(model, "unk_token"); !unknown.empty()) {
    vocabulary.unknown = tokens.find(unknown);
  }
  if (member_or(model, "byte_fallback", false)) {
    for (TokenId id = 0; vocabulary.contains(id); ++id) {
      if (named_byte(vocabulary.spellings[id])) {
        vocabulary.kinds[id] = TokenKind::Byte;
      }
    }
  }
}

// As in `tokenizers`, the ids in this list count for nothing: a spelling that the model has keeps
// its id there, and the others follow the model's tokens in the order listed.
void read_added_tokens(const Json& list, const SpellingIndex& tokens, Vocabulary& vocabulary) {
  std::map<std::string, TokenId> new_ids;
  for (const Json& entry : list) {
    const std::string spelling = text_member(entry, "content");
    if (spelling.empty()) {
      continue;
    }
    std::optional<TokenId> id = tokens.find(spelling);
    if (!id) {
      const auto next_id = static_cast<TokenId>(vocabulary.size() + new_ids.size());
      id = new_ids.try_emplace(spelling, next_id).first->second;
      vocabulary.kinds.resize(vocabulary.size() + new_ids.size(), TokenKind::UserDefined);
    }
    const bool is_special = member_or(entry, "special", false);
    if (is_special && vocabulary.kinds[*id] != TokenKind::Byte) {
      vocabulary.kinds[*id] = TokenKind::Control;
    }
    vocabulary.added_tokens.push_back({.id = *id,
                                       .strip_left = member_or(entry, "lstrip", false),
                                       .strip_right = member_or(entry, "rstrip", false),
                                       .single_word = member_or(entry, "single_word", false),
                                       .normalized = member_or(entry, "normalized", !is_special)});
  }
  // Growing the list invalidates `tokens`, so it comes last.
  vocabulary.spellings.resize(vocabulary.kinds.size());
  for (const auto& [spelling, id] : new_ids) {
    vocabulary.spellings[id] = spelling;
  }
}

Vocabulary read_tokenizer_json(const std::filesystem::path& path) {
  Vocabulary vocabulary;
  ModelTables tables(vocabulary);
  const JsonTree file = read_json_object(path, std::bind_front(&ModelTables::take, &tables));
  blaming(path, [&] {
    const Json& model = member(file, "model");
    read_model_type(model, vocabulary);
    const SpellingIndex tokens(vocabulary.spellings);
    tables.resolve_merges(tokens);
    read_model_options(model, tokens, vocabulary);
    read_added_tokens(member(file, "added_tokens"), tokens, vocabulary);
    read_components(file, vocabulary);
  });
  return vocabulary;
}

// The tokens that a configuration gives for a role: `role` spells one, and `role`_id is an id or a
// list of ids. Such files often keep defaults that fit another vocabulary, which are passed over.
std::vector<TokenId> tokens_for(const std::string& role, const Json& config,
                                const Vocabulary& vocabulary) {
  std::vector<TokenId> ids;
  const Json& token = member(config, role);
  const std::string spelling =
      token.is_object() ? text_member(token, "content") : text_member(config, role);
  const auto found = std::ranges::find(vocabulary.spellings, spelling);
  if (!spelling.empty() && found != vocabulary.spellings.end()) {
    ids.push_back(static_cast<TokenId>(found - vocabulary.spellings.begin()));
  }
  // Iterating over a number visits that number.
  for (const Json& id : member(config, role + "_id")) {
    if (!id.is_number_integer()) {
      fail(ErrorCode::InvalidFile, "{}_id must be an integer or a list of them", role);
    }
    if (vocabulary.contains(id.get<int64_t>())) {
      ids.push_back(id.get<TokenId>());
    }
  }
  return ids;
}

// The first BOS and the first EOS that anything names stand, but every EOS ends an answer.
void read_configuration(const Json& config, Vocabulary& vocabulary) {
  for (const TokenId id : tokens_for("bos_token", config, vocabulary)) {
    vocabulary.bos = vocabulary.bos.value_or(id);
  }
  for (const TokenId id : tokens_for("eos_token", config, vocabulary)) {
    vocabulary.eos = vocabulary.eos.value_or(id);
    vocabulary.add_end_token(id);
  }
  vocabulary.add_bos = member_or(config, "add_bos_token", vocabulary.add_bos);
  vocabulary.add_eos = member_or(config, "add_eos_token", vocabulary.add_eos);
  // transformers builds BERT's normaliser from these, whatever tokenizer.json has.
  if (auto& bert = vocabulary.normalization.bert; bert && config.contains("do_lower_case")) {
    bert->lowercase = member_or(config, "do_lower_case", bert->lowercase);
    bert->strip_accents = member_or(config, "strip_accents", bert->lowercase);
    bert->space_ideographs = member_or(config, "tokenize_chinese_chars", bert->space_ideographs);
  }
}

}  // namespace

Vocabulary read_tokenizer_folder(const std::filesystem::path& folder) {
  Vocabulary vocabulary = read_tokenizer_json(folder / "tokenizer.json");
  for (const char* name : {"tokenizer_config.json", "special_tokens_map.json",
                           "generation_config.json", "config.json"}) {
    const std::filesystem::path path = folder / name;
    if (std::error_code ignored; std::filesystem::exists(path, ignored)) {
      const JsonTree config = read_json_object(path);
      blaming(path, [&] {
        read_configuration(config, vocabulary);
        read_configuration(member(config, "text_config"), vocabulary);
      });
    }
  }
  if (vocabulary.eos) {
    vocabulary.add_end_token(*vocabulary.eos);
  }
  with_subject(folder.string(), [&] { vocabulary.validate(); });
  return vocabulary;
}

}  // namespace idaten::text
