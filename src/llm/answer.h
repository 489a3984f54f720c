// One answer in the making: its tokens so far, its sampler and its text.
#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "llm/ngram_drafter.h"
#include "llm/prompter.h"
#include "llm/sampler.h"
#include "llm/session.h"
#include "text/reply/reply_parser.h"
#include "text/tokenizer/text_stream.h"

namespace idaten::llm {

inline constexpr size_t max_top_logprobs = 20;

struct GenerationOptions {
  SamplingOptions sampling;
  size_t max_tokens = std::numeric_limits<size_t>::max();
  std::vector<std::string> stop_strings;
  bool logprobs = false;
  // The guessed tokens that a pass checks, up to max_draft_tokens; 0 turns speculation off. Without
  // a number, it adapts to acceptance and to the cost of checking. It never changes a result.
  std::optional<size_t> draft_tokens;
  // Is added to the tokens' logits before all else; each from -100 to 100.
  LogitBias logit_bias;
  size_t top_logprobs = 0;  // How many alternatives to record, up to max_top_logprobs.
  // Under a scheduler, only answers of one scope reuse each other's prompts.
  uint64_t cache_scope = 0;
  bool ignore_end = false;  // An end token does not end the answer.
  // Only tokens that it allows are chosen, and the answer ends once it allows no more.
  std::shared_ptr<const text::CompiledGrammar> grammar;
  std::vector<TokenId> spelled_tokens;  // Control tokens whose spelling goes into the text.
  // With one, the text is the content alone, from its first visible character.
  std::optional<text::ReplyFormat> reply_format;
  // If set, it gets each piece of the reasoning, on the thread that runs the pass.
  std::function<void(std::string_view)> on_reasoning;
};

enum class FinishReason { End, Stop, Length, Context, Cancelled };
std::string_view name_of(FinishReason reason);

struct Generation {
  std::string text;
  std::string reasoning;         // Only with a reply_format.
  std::vector<TokenId> tokens;   // With the one that ended the answer.
  std::vector<double> logprobs;  // Under the model's own distribution, whatever the sampling.
  // The likeliest tokens at each position, under that distribution, the best first.
  std::vector<std::vector<Alternative>> alternatives;
  FinishReason finish_reason = FinishReason::Length;
  std::string stop_string;   // The one that ended it.
  size_t cached_tokens = 0;  // Of the prompt.
  // In the passes that it took part in, with their drafting and sampling.
  double prefill_seconds = 0;  // Up to the first token.
  double decode_seconds = 0;
  size_t drafted_tokens = 0;
  size_t accepted_tokens = 0;  // Of those.

  double decode_tokens_per_second() const;
};

// Its sequence is only a cache: whatever that loses between passes is evaluated again. The
// sequence and the tokenizer must outlive it.
class Answer {
 public:
  // Throws if the evaluator cannot take the prompt, or an option is out of range.
  Answer(const Evaluator& evaluator, Sequence& sequence, const text::Tokenizer& tokenizer,
         const Prompt& prompt, const GenerationOptions& options);
  Answer(Answer&& other) noexcept;
  ~Answer();

  bool finished() const { return finished_; }
  const Generation& result() const { return result_; }
  // The prompt and the answer so far.
  std::span<const TokenId> tokens() const { return tokens_; }
  // What has become certain since the last call, in whole characters.
  std::string take_text();
  // Ends it as cancelled, unless it has ended.
  void cancel();
  // The lengths, in order, at which later prompts are likely to depart from its tokens.
  std::span<const size_t> marks() const { return marks_; }
  void mark(size_t length);

 private:
  friend class Pass;

  void mark_turns();
  // Samples the next token.
  void accept(std::span<const float> logits);
  std::optional<FinishReason> add_text(TokenId token);
  void append(std::string_view text);
  void keep(std::span<const text::ReplyEvent> events);
  void finish(FinishReason reason);
  // The longest draft that is asked for and that could be used whole.
  size_t room_for_draft() const;

  const KvPools& kv_;
  Sequence& sequence_;
  const text::Tokenizer& tokenizer_;
  const kernels::RowKernels& kernels_;
  GenerationOptions options_;
  size_t context_;
  std::vector<TokenId> tokens_;
  std::vector<size_t> marks_;
  Sampler sampler_;
  std::unique_ptr<text::grammar::Matcher> matcher_;  // If there is a grammar.
  NgramDrafter ngrams_;
  text::TextStream stream_;
  std::optional<text::ReplyParser> parser_;
  bool drop_space_;
  bool finished_ = false;
  size_t taken_bytes_ = 0;
  Generation result_;
};

}  // namespace idaten::llm
