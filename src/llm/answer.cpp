#include "llm/answer.h"

#include <algorithm>
#include <array>
#include <utility>

namespace idaten::llm {

std::string_view name_of(FinishReason reason) {
  constexpr std::array names = {"end", "stop", "length", "context", "cancelled"};
  return names[static_cast<size_t>(reason)];
}

double Generation::decode_tokens_per_second() const {
  return tokens.size() > 1 && decode_seconds > 0 ? (tokens.size() - 1) / decode_seconds : 0;
}

Answer::Answer(const Evaluator& evaluator, Sequence& sequence, const text::Tokenizer& tokenizer,
               const Prompt& prompt, const GenerationOptions& options)
    : sequence_(sequence),
      tokenizer_(tokenizer),
      kernels_(evaluator.model().program.isa().rows()),
      options_(options),
      context_(evaluator.context()),
      tokens_(prompt.tokens),
      sampler_(options.sampling, kernels_, prompt.tokens),
      stream_(options.stop_strings),
      drop_space_(prompt.is_chat && tokenizer.vocabulary().adds_leading_space()) {
  evaluator.check(0, tokens_);
}

std::string Answer::take_text() {
  return result_.text.substr(std::exchange(taken_bytes_, result_.text.size()));
}

void Answer::cancel() {
  if (!finished_) {
    finish(FinishReason::Cancelled);
  }
}

void Answer::accept(std::span<const float> logits) {
  if (options_.max_tokens == 0) {
    finish(FinishReason::Length);
    return;
  }
  const TokenId token = sampler_.sample(logits);
  if (options_.logprobs) {
    result_.logprobs.push_back(log_probability(kernels_, logits, token));
  }
  tokens_.push_back(token);
  result_.tokens.push_back(token);
  if (const std::optional<FinishReason> reason = add_text(token)) {
    finish(*reason);
  } else if (options_.draft_tokens != 0) {
    ngrams_.observe(tokens_);
  }
}

std::optional<FinishReason> Answer::add_text(TokenId token) {
  if (std::ranges::count(tokenizer_.vocabulary().end_tokens, token) != 0) {
    return FinishReason::End;
  }
  std::string_view bytes = tokenizer_.bytes(token);
  if (!bytes.empty() && std::exchange(drop_space_, false) && bytes.front() == ' ') {
    bytes.remove_prefix(1);
  }
  result_.text += stream_.push(bytes);
  if (stream_.stopped()) {
    return FinishReason::Stop;
  }
  if (result_.tokens.size() == options_.max_tokens) {
    return FinishReason::Length;
  }
  if (tokens_.size() > context_) {
    return FinishReason::Context;
  }
  return std::nullopt;
}

void Answer::finish(FinishReason reason) {
  result_.text += stream_.finish();
  result_.finish_reason = reason;
  finished_ = true;
}

size_t Answer::room_for_draft() const {
  if (result_.tokens.empty()) {
    return 0;
  }
  return std::min({options_.draft_tokens.value_or(max_draft_tokens), max_draft_tokens,
                   options_.max_tokens - result_.tokens.size() - 1, context_ - tokens_.size()});
}

}  // namespace idaten::llm
