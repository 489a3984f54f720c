#include "llm/draft_choice.h"

#include <algorithm>

#include "base/error.h"
#include "containers/checks.h"
#include "llm/prompter.h"

namespace idaten::llm {
namespace {

// Models of one family pad their vocabularies to different sizes, so unused ids do not count.
void check_same_tokens(const text::Tokenizer& draft, const text::Tokenizer& target) {
  const auto spelling = [](const text::Tokenizer& tokenizer, TokenId id) {
    const text::Vocabulary& vocabulary = tokenizer.vocabulary();
    const bool is_used = vocabulary.contains(id) && vocabulary.kinds[id] != text::TokenKind::Unused;
    return is_used ? tokenizer.spelling(id) : std::string_view();
  };
  for (TokenId id = 0; static_cast<size_t>(id) < std::max(draft.size(), target.size()); ++id) {
    if (spelling(draft, id) != spelling(target, id)) {
      fail(
          ErrorCode::InvalidArgument,
          "a draft model needs the main model's vocabulary, but its token {} is \"{}\", not \"{}\"",
          id, containers::printable(spelling(draft, id)),
          containers::printable(spelling(target, id)));
    }
  }
}

bool is_quantised(const models::Checkpoint& checkpoint) {
  return std::ranges::any_of(checkpoint.tensors, [](const auto& entry) {
    return quant::info(entry.second.format).block_elements > 1;
  });
}

}  // namespace

std::optional<size_t> DraftChoice::tokens() const {
  return text_ == "off" ? std::optional<size_t>(0) : std::nullopt;
}

std::shared_ptr<const Model> DraftChoice::load(const Locate& locate, ModelOptions options,
                                               const text::Tokenizer& tokenizer,
                                               platform::WorkerPool& pool,
                                               runtime::WeightsCache* cache) const {
  if (text_.empty() || text_ == "auto" || text_ == "off") {
    return nullptr;
  }
  const std::filesystem::path path = locate(text_);
  if (options.quant && is_quantised(models::open_checkpoint(path))) {
    options.quant.reset();
  }
  const ModelFile file(path, options);
  const text::Tokenizer own = load_tokenizer(path);
  with_subject(path.string(), [&] { check_same_tokens(own, tokenizer); });
  return std::make_shared<const Model>(file, pool, cache);
}

}  // namespace idaten::llm
