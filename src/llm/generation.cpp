#include "llm/generation.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/stopwatch.h"
#include "text/tokenizer/text_stream.h"

namespace idaten::llm {
namespace {

class Generator {
 public:
  Generator(Session& session, const text::Tokenizer& tokenizer, const Prompt& prompt,
            const GenerationOptions& options, const std::function<void(std::string_view)>& on_text)
      : session_(session),
        tokenizer_(tokenizer),
        options_(options),
        on_text_(on_text),
        kernels_(session.model().program.isa().rows()),
        sampler_(options.sampling, kernels_, prompt.tokens),
        stream_(options.stop_strings),
        drop_space_(prompt.is_chat && tokenizer.vocabulary().adds_leading_space()) {}

  void run(const Prompt& prompt) {
    const Stopwatch clock;
    std::span<const float> logits = session_.assign(prompt.tokens);
    result_.prefill_seconds = clock.seconds();
    while (options_.max_tokens != 0) {
      const TokenId token = sampler_.sample(logits);
      const std::optional<FinishReason> reason = accept(token, logits);
      result_.decode_seconds = clock.seconds() - result_.prefill_seconds;
      result_.decode_steps = result_.tokens.size() - 1;
      if (reason) {
        result_.finish_reason = *reason;
        return;
      }
      logits = session_.append({&token, 1});
    }
  }

  Generation finish(bool cancelled) {
    emit(stream_.finish());
    if (cancelled) {
      result_.finish_reason = FinishReason::Cancelled;
    }
    return std::move(result_);
  }

 private:
  std::optional<FinishReason> accept(TokenId token, std::span<const float> logits) {
    result_.tokens.push_back(token);
    if (options_.logprobs) {
      result_.logprobs.push_back(log_probability(kernels_, logits, token));
    }
    if (std::ranges::count(tokenizer_.vocabulary().end_tokens, token) != 0) {
      return FinishReason::End;
    }
    std::string_view bytes = tokenizer_.bytes(token);
    if (!bytes.empty() && std::exchange(drop_space_, false) && bytes.front() == ' ') {
      bytes.remove_prefix(1);
    }
    emit(stream_.push(bytes));
    if (stream_.stopped()) {
      return FinishReason::Stop;
    }
    if (result_.tokens.size() == options_.max_tokens) {
      return FinishReason::Length;
    }
    if (session_.tokens().size() == session_.context()) {
      return FinishReason::Context;
    }
    return std::nullopt;
  }

  void emit(const std::string& text) {
    result_.text += text;
    if (on_text_ && !text.empty()) {
      on_text_(text);
    }
  }

  Session& session_;
  const text::Tokenizer& tokenizer_;
  const GenerationOptions& options_;
  const std::function<void(std::string_view)>& on_text_;
  const kernels::RowKernels& kernels_;
  Sampler sampler_;
  text::TextStream stream_;
  bool drop_space_;
  Generation result_;
};

}  // namespace

std::string_view name_of(FinishReason reason) {
  constexpr std::array names = {"end", "stop", "length", "context", "cancelled"};
  return names[static_cast<size_t>(reason)];
}

Generation generate(Session& session, const text::Tokenizer& tokenizer, const Prompt& prompt,
                    const GenerationOptions& options,
                    const std::function<void(std::string_view)>& on_text) {
  Generator generator(session, tokenizer, prompt, options, on_text);
  try {
    generator.run(prompt);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::Cancelled) {
      throw;
    }
    return generator.finish(true);
  }
  return generator.finish(false);
}

}  // namespace idaten::llm
