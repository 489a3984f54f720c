#include "llm/embedding/text_preparer.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/error.h"
#include "containers/checks.h"

namespace idaten::llm {
namespace {

using text::TokenId;

std::string choose_prompt(const models::EmbeddingConfig& config, const TextOptions& options) {
  if (options.prompt && options.prompt_name) {
    fail(ErrorCode::InvalidArgument, "give a prompt or the name of one, not both");
  }
  const auto& name = options.prompt_name ? options.prompt_name : config.default_prompt;
  if (options.prompt || !name) {
    return options.prompt.value_or("");
  }
  if (const auto found = config.prompts.find(*name); found != config.prompts.end()) {
    return found->second;
  }
  std::string known;
  for (const auto& entry : config.prompts) {
    known += (known.empty() ? "" : ", ") + containers::printable(entry.first);
  }
  fail(ErrorCode::InvalidArgument, "the model has no prompt named \"{}\"; it declares {}",
       containers::printable(*name), known.empty() ? "none" : known);
}

// How many tokens two parts keep, if they overflow `room`. The longer one gives way first, and of
// equal ones the first, as in `tokenizers`.
std::pair<size_t, size_t> share_room(size_t first, size_t second, size_t room) {
  const size_t shorter = std::min({first, second, room / 2});
  return first <= second ? std::pair(shorter, room - shorter) : std::pair(room - shorter, shorter);
}

}  // namespace

TextPreparer::TextPreparer(const EmbeddingModel& model, const TextOptions& options)
    : model_(model),
      vocabulary_(model.tokenizer.vocabulary()),
      truncates_(options.truncate),
      prompt_(choose_prompt(model.config, options)) {
  require_kind(model.config.kind(),
               options.query ? models::ModelKind::Reranker : models::ModelKind::Embedder);
  if (options.query) {
    query_ = model.tokenizer.encode(std::exchange(prompt_, {}) + *options.query);
  }
}

PreparedText TextPreparer::text(std::string_view text) const {
  return frame(model_.tokenizer.encode(prompt_ + std::string(text)));
}

PreparedText TextPreparer::tokens(std::vector<TokenId> tokens) const {
  if (vocabulary_.add_eos && !tokens.empty() && tokens.back() == vocabulary_.eos) {
    tokens.pop_back();
  }
  if (vocabulary_.add_bos && !tokens.empty() && tokens.front() == vocabulary_.bos) {
    tokens.erase(tokens.begin());
  }
  return frame(std::move(tokens));
}

// [CLS] last [SEP], or [CLS] query [SEP] last [SEP].
PreparedText TextPreparer::frame(std::vector<TokenId> last) const {
  std::span<const TokenId> first = query_ ? std::span(*query_) : std::span<const TokenId>();
  const size_t ends = query_ ? 2 : 1;
  const size_t special = (vocabulary_.add_bos ? 1 : 0) + (vocabulary_.add_eos ? ends : 0);
  const size_t size = first.size() + last.size() + special;
  const size_t limit = model_.most_tokens;
  if (size == 0) {
    fail(ErrorCode::InvalidArgument, "the text is empty, and this model adds no token to it");
  }
  PreparedText prepared;
  if (size > limit) {
    if (!truncates_ || limit <= special) {
      fail(ErrorCode::ContextOverflow, "the {} {} tokens, but the model takes {}{}",
           query_ ? "query and the document have" : "text has", size, limit,
           limit <= special ? "" : "; the option truncate cuts off the rest");
    }
    const auto [kept_first, kept_last] = share_room(first.size(), last.size(), limit - special);
    first = first.first(kept_first);
    last.resize(kept_last);
    prepared.cut_tokens = size - limit;
  }
  const auto append = [&](std::span<const TokenId> part) {
    prepared.tokens.insert(prepared.tokens.end(), part.begin(), part.end());
    if (vocabulary_.add_eos && vocabulary_.eos) {
      prepared.tokens.push_back(*vocabulary_.eos);
    }
  };
  if (vocabulary_.add_bos && vocabulary_.bos) {
    prepared.tokens.push_back(*vocabulary_.bos);
  }
  if (query_) {
    append(first);
    prepared.second_part = prepared.tokens.size();
  }
  append(last);
  // Checked here, so that one text cannot fail a pass that it shares with others.
  for (const TokenId token : prepared.tokens) {
    if (token < 0 || std::cmp_greater_equal(token, model_.network.config.vocabulary)) {
      fail(ErrorCode::InvalidArgument, "token {} is out of range: the model has {} embeddings",
           token, model_.network.config.vocabulary);
    }
  }
  return prepared;
}

}  // namespace idaten::llm
