#include "llm/answer.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "llm/token_text.h"
#include "text/grammar/matcher.h"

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
    : kv_(evaluator.kv()),
      sequence_(sequence),
      tokenizer_(tokenizer),
      kernels_(evaluator.model().program.isa().rows()),
      options_(options),
      context_(evaluator.context()),
      tokens_(prompt.tokens),
      sampler_(options.sampling, kernels_, prompt.tokens, options.logit_bias),
      stream_(options.stop_strings),
      drop_space_(drops_first_space(tokenizer, prompt)) {
  evaluator.check(0, tokens_);
  for (const auto& [token, amount] : options.logit_bias) {
    if (!tokenizer.vocabulary().contains(token)) {
      fail(ErrorCode::InvalidArgument, "the logit bias names token {}, but the vocabulary has {}",
           token, tokenizer.size());
    }
  }
  if (options.top_logprobs > max_top_logprobs) {
    fail(ErrorCode::InvalidArgument, "top_logprobs is {}; it must be at most {}",
         options.top_logprobs, max_top_logprobs);
  }
  if (options.reply_format) {
    parser_.emplace(*options.reply_format);
  }
  if (options.grammar) {
    matcher_ = std::make_unique<text::grammar::Matcher>(options.grammar, drop_space_);
  }
  if (kv_.needs_checkpoints()) {
    mark_turns();
  }
}

Answer::Answer(Answer&& other) noexcept = default;
Answer::~Answer() = default;

std::string Answer::take_text() {
  return result_.text.substr(std::exchange(taken_bytes_, result_.text.size()));
}

void Answer::cancel() {
  if (!finished_) {
    finish(FinishReason::Cancelled);
  }
}

void Answer::mark(size_t length) {
  if (const auto place = std::ranges::lower_bound(marks_, length);
      place == marks_.end() || *place != length) {
    marks_.insert(place, length);
  }
}

// The same prompt may come again. The next turn's template may rewrite all that follows the last
// message, to drop the reasoning. And other conversations may have the same first message.
void Answer::mark_turns() {
  const auto ends_message = [&](TokenId token) { return is_end_token(tokenizer_, token); };
  const std::span<const TokenId> known = tokens().first(tokens_.size() - 1);
  mark(known.size());
  mark(
      static_cast<size_t>(known.rend() - std::find_if(known.rbegin(), known.rend(), ends_message)));
  const auto first = static_cast<size_t>(std::ranges::find_if(known, ends_message) - known.begin());
  if (first >= ir::page_positions && first != known.size()) {
    mark(first + 1);
  }
}

void Answer::accept(std::span<const float> logits) {
  if (options_.max_tokens == 0) {
    finish(FinishReason::Length);
    return;
  }
  const TokenId token = sampler_.sample(logits, matcher_.get());
  if (matcher_) {
    matcher_->advance(token);
  }
  if (options_.logprobs) {
    result_.logprobs.push_back(log_probability(kernels_, logits, token));
  }
  if (options_.top_logprobs != 0) {
    result_.alternatives.push_back(likeliest_tokens(kernels_, logits, options_.top_logprobs));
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
  if (is_end_token(tokenizer_, token) && !options_.ignore_end) {
    return FinishReason::End;
  }
  append(stream_.push(printed_bytes(tokenizer_, token, options_.spelled_tokens, drop_space_)));
  if (stream_.stopped()) {
    result_.stop_string = stream_.stop_string();
    return FinishReason::Stop;
  }
  if (matcher_ && matcher_->is_exhausted()) {
    return FinishReason::End;
  }
  if (result_.tokens.size() == options_.max_tokens) {
    return FinishReason::Length;
  }
  if (tokens_.size() > context_) {
    return FinishReason::Context;
  }
  return std::nullopt;
}

void Answer::append(std::string_view text) {
  if (parser_) {
    keep(parser_->push(text));
  } else {
    result_.text += text;
  }
}

void Answer::keep(std::span<const text::ReplyEvent> events) {
  for (const text::ReplyEvent& event : events) {
    const bool is_reasoning = event.kind == text::ReplyEvent::Kind::Reasoning;
    std::string& kept = is_reasoning ? result_.reasoning : result_.text;
    const size_t first = kept.empty() ? event.text.find_first_not_of(" \t\r\n") : 0;
    kept.append(event.text, std::min(first, event.text.size()));
    if (is_reasoning && options_.on_reasoning) {
      options_.on_reasoning(event.text);
    }
  }
}

void Answer::finish(FinishReason reason) {
  append(stream_.finish());
  if (parser_) {
    keep(parser_->finish());
  }
  result_.finish_reason = reason;
  finished_ = true;
}

size_t Answer::room_for_draft() const {
  if (result_.tokens.empty()) {
    return 0;
  }
  return std::min({options_.draft_tokens.value_or(max_draft_tokens),
                   kv_.room_for_draft(tokens_.size()),
                   options_.max_tokens - result_.tokens.size() - 1, context_ - tokens_.size()});
}

}  // namespace idaten::llm
