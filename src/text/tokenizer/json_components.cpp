#include "text/tokenizer/json_components.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "text/tokenizer/alphabet.h"
#include "text/tokenizer/split_pattern.h"

namespace idaten::text {
namespace {

struct Step {
  std::string_view role;
  std::string type;
  const Json* settings;

  bool flag(std::string_view key, bool fallback) const {
    return member_or(*settings, key, fallback);
  }
  std::string text(std::string_view key) const { return text_member(*settings, key); }

  bool replaces(std::string_view from, std::string_view to) const {
    return type == "Replace" && text_member(member(*settings, "pattern"), "String") == from &&
           text("content") == to;
  }

  [[noreturn]] void refuse(std::string_view circumstance = "") const {
    fail(ErrorCode::Unsupported, "the {} {:?}{}{} is not supported", role, type,
         circumstance.empty() ? "" : " ", circumstance);
  }
};

// A component is absent, one step, or a Sequence that lists components under `list_key`.
std::vector<Step> steps_of(const Json& component, std::string_view role, const char* list_key) {
  if (component.is_null()) {
    return {};
  }
  if (std::string type = text_member(component, "type"); type != "Sequence") {
    return {{role, std::move(type), &component}};
  }
  std::vector<Step> steps;
  for (const Json& part : component.at(list_key)) {
    const std::vector<Step> inner = steps_of(part, role, list_key);
    steps.insert(steps.end(), inner.begin(), inner.end());
  }
  return steps;
}

// The three that are implemented commute, so their order does not matter.
void read_normalizer(const Step& step, Normalization& normalization) {
  if (step.type == "NFC") {
    normalization.nfc = true;
  } else if (step.type == "Prepend" && step.text("prepend") == space_mark &&
             !normalization.prepend_space) {
    normalization.prepend_space = true;
  } else if (step.replaces(" ", space_mark)) {
    normalization.mark_spaces = true;
  } else {
    step.refuse(step.type == "Prepend" || step.type == "Replace" ? "with this text" : "");
  }
}

// Empty unless it is a publisher's. Some files have line ends themselves where others have escapes.
std::string_view publishers_pattern(std::string_view pattern) {
  std::string escaped;
  for (const char byte : pattern) {
    escaped += byte == '\r' ? "\\r" : byte == '\n' ? "\\n" : std::string(1, byte);
  }
  using namespace patterns;
  for (const std::string_view known : {qwen2, qwen35, llama3, minicpm5, tekken, gpt4o}) {
    if (escaped == known) {
      return known;
    }
  }
  return "";
}

void read_split(const Step& step, Vocabulary& vocabulary) {
  const Json& pattern = member(*step.settings, "pattern");
  // Gemma splits at spaces, of which its normaliser has left none.
  if (vocabulary.normalization.mark_spaces && text_member(pattern, "String") == " " &&
      step.text("behavior") == "MergedWithPrevious" && !step.flag("invert", false)) {
    return;
  }
  const std::string regex = text_member(pattern, "Regex");
  const std::string_view known = publishers_pattern(regex);
  // Isolating the matches also isolates what lies between them, so `invert` changes nothing. Phi-4
  // removes what lies between them instead, which is nothing.
  const std::string behavior = step.text("behavior");
  if (behavior != "Isolated" &&
      (behavior != "Removed" || !step.flag("invert", false) || known.empty())) {
    step.refuse(formatted("with behavior {:?}", behavior));
  }
  if (regex.empty()) {
    step.refuse("without a Regex pattern");
  }
  vocabulary.split_patterns.emplace_back(known.empty() ? regex : known);
}

void read_byte_level(const Step& step, Vocabulary& vocabulary) {
  if (step.flag("add_prefix_space", true)) {
    if (!vocabulary.split_patterns.empty()) {
      step.refuse("with add_prefix_space after another pre-tokenizer");
    }
    vocabulary.ensure_space = EnsureSpace::Always;
  }
  if (step.flag("use_regex", true)) {
    vocabulary.split_patterns.emplace_back(patterns::byte_level);
  }
}

void read_metaspace(const Step& step, Vocabulary& vocabulary) {
  if (step.text("replacement") != space_mark) {
    step.refuse("with a replacement other than U+2581");
  }
  if (!vocabulary.split_patterns.empty()) {
    step.refuse("after another pre-tokenizer");
  }
  const auto scheme = member_or<std::string>(*step.settings, "prepend_scheme", "always");
  if (scheme == "never" || !step.flag("add_prefix_space", true)) {
    vocabulary.ensure_space = EnsureSpace::Never;
  } else if (scheme == "first" || scheme == "always") {
    vocabulary.ensure_space = scheme == "first" ? EnsureSpace::First : EnsureSpace::Always;
  } else {
    step.refuse(formatted("with prepend_scheme {:?}", scheme));
  }
  if (step.flag("split", true)) {
    vocabulary.split_patterns.emplace_back(patterns::metaspace);
  }
}

void read_pre_tokenizers(const std::vector<Step>& steps, Vocabulary& vocabulary) {
  const Normalization& normalization = vocabulary.normalization;
  std::optional<Alphabet> alphabet;
  for (const Step& step : steps) {
    if (alphabet == Alphabet::ByteLevel) {
      step.refuse("after ByteLevel");
    }
    if (step.type == "Split") {
      read_split(step, vocabulary);
    } else if (step.type == "Digits") {
      const bool is_individual = step.flag("individual_digits", false);
      vocabulary.split_patterns.emplace_back(is_individual ? patterns::digit : patterns::digits);
    } else if (step.type == "ByteLevel") {
      if (alphabet || normalization.prepend_space || normalization.mark_spaces) {
        step.refuse("on spaces marked as U+2581");
      }
      read_byte_level(step, vocabulary);
      alphabet = Alphabet::ByteLevel;
    } else if (step.type == "Metaspace" && !alphabet) {
      read_metaspace(step, vocabulary);
      alphabet = Alphabet::SentencePiece;
    } else {
      step.refuse();
    }
  }
  if (!alphabet && !normalization.mark_spaces) {
    fail(ErrorCode::Unsupported,
         "a tokenizer with neither ByteLevel nor spaces marked as U+2581 is not supported");
  }
  vocabulary.alphabet = alphabet.value_or(Alphabet::SentencePiece);
}

// WordPiece comes only with BERT's own normaliser and pre-tokenizer.
void read_bert_steps(const std::vector<Step>& normalizers, const std::vector<Step>& pre_tokenizers,
                     Vocabulary& vocabulary) {
  for (const Step& step : normalizers) {
    if (step.type != "BertNormalizer" || vocabulary.normalization.bert) {
      step.refuse("with WordPiece");
    }
    const bool lowercase = step.flag("lowercase", true);
    vocabulary.normalization.bert = {step.flag("clean_text", true),
                                     step.flag("handle_chinese_chars", true),
                                     step.flag("strip_accents", lowercase), lowercase};
  }
  for (const Step& step : pre_tokenizers) {
    if (step.type != "BertPreTokenizer") {
      step.refuse("with WordPiece");
    }
  }
  if (pre_tokenizers.empty()) {
    fail(ErrorCode::Unsupported, "WordPiece without BertPreTokenizer is not supported");
  }
}

TokenId post_processor_token(const Json& id, std::string_view name, const Vocabulary& vocabulary) {
  if (!id.is_number_integer() || !vocabulary.contains(id.get<int64_t>())) {
    fail(ErrorCode::InvalidFile, "the post-processor's {:?} is not in the vocabulary", name);
  }
  return id.get<TokenId>();
}

void read_bert_processing(const Step& step, Vocabulary& vocabulary) {
  vocabulary.bos = post_processor_token(step.settings->at("cls").at(1), "cls", vocabulary);
  vocabulary.eos = post_processor_token(step.settings->at("sep").at(1), "sep", vocabulary);
  vocabulary.add_bos = vocabulary.add_eos = true;
}

// The template for a single text may put one token before it and one after.
void read_template(const Step& step, Vocabulary& vocabulary) {
  bool is_before = true;
  for (const Json& piece : step.settings->at("single")) {
    if (piece.contains("Sequence")) {
      is_before = false;
      continue;
    }
    const auto name = piece.at("SpecialToken").at("id").get<std::string>();
    for (const Json& id : member(member(*step.settings, "special_tokens"), name).at("ids")) {
      const TokenId token = post_processor_token(id, name, vocabulary);
      if (std::exchange(is_before ? vocabulary.add_bos : vocabulary.add_eos, true)) {
        step.refuse("with several tokens on one side of the text");
      }
      (is_before ? vocabulary.bos : vocabulary.eos) = token;
    }
  }
}

// Tokens print as the inverse of the alphabet, which is all that these steps amount to.
bool inverts(const Step& step, Alphabet alphabet) {
  if (alphabet == Alphabet::ByteLevel) {
    return step.type == "ByteLevel";
  }
  if (alphabet == Alphabet::WordPiece) {
    return step.type == "WordPiece";
  }
  const bool strips_leading_space =
      step.type == "Strip" && step.text("content") == " " && member(*step.settings, "stop") == 0;
  return step.type == "Metaspace" || step.type == "ByteFallback" || step.type == "Fuse" ||
         step.replaces(space_mark, " ") || strips_leading_space;
}

}  // namespace

void read_components(const Json& file, Vocabulary& vocabulary) {
  const auto normalizers = steps_of(member(file, "normalizer"), "normalizer", "normalizers");
  const auto splitters = steps_of(member(file, "pre_tokenizer"), "pre-tokenizer", "pretokenizers");
  if (vocabulary.alphabet == Alphabet::WordPiece) {
    read_bert_steps(normalizers, splitters, vocabulary);
  } else {
    for (const Step& step : normalizers) {
      read_normalizer(step, vocabulary.normalization);
    }
    read_pre_tokenizers(splitters, vocabulary);
  }
  for (const Step& step :
       steps_of(member(file, "post_processor"), "post-processor", "processors")) {
    if (step.type == "TemplateProcessing") {
      read_template(step, vocabulary);
    } else if (step.type == "BertProcessing") {
      read_bert_processing(step, vocabulary);
    } else if (step.type != "ByteLevel") {  // This one only adjusts offsets.
      step.refuse();
    }
  }
  for (const Step& step : steps_of(member(file, "decoder"), "decoder", "decoders")) {
    if (!inverts(step, vocabulary.alphabet)) {
      step.refuse();
    }
  }
}

}  // namespace idaten::text
