// From a prompt to a streamed answer.
#pragma once

#include <functional>
#include <limits>
#include <string>
#include <vector>

#include "llm/prompter.h"
#include "llm/sampler.h"
#include "llm/session.h"

namespace idaten::llm {

struct GenerationOptions {
  SamplingOptions sampling;
  size_t max_tokens = std::numeric_limits<size_t>::max();
  std::vector<std::string> stop_strings;
  bool logprobs = false;
};

enum class FinishReason { End, Stop, Length, Context, Cancelled };
std::string_view name_of(FinishReason reason);

struct Generation {
  std::string text;
  std::vector<TokenId> tokens;   // With the one that ended the answer.
  std::vector<double> logprobs;  // Under the model's own distribution, whatever the sampling.
  FinishReason finish_reason = FinishReason::Length;
  double prefill_seconds = 0;
  double decode_seconds = 0;  // From the prompt's logits to the last token.
  size_t decode_steps = 0;    // Passes through the model in that time.
};

// Reuses what the session has cached of the prompt. `on_text` gets the text as it becomes certain,
// in whole characters. Cancelling the session ends the answer without an error.
Generation generate(Session& session, const text::Tokenizer& tokenizer, const Prompt& prompt,
                    const GenerationOptions& options,
                    const std::function<void(std::string_view text)>& on_text);

}  // namespace idaten::llm
