// From prompts to answers: one piece by piece, or many in batches.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "llm/scheduler.h"

namespace idaten::llm {

// An answer that its caller pulls. It reuses what the session has cached of the prompt, and the
// session may do other work between calls. The session and the tokenizer must outlive it.
class Generator {
 public:
  // Checks the prompt and the options, and evaluates nothing yet.
  Generator(Session& session, const text::Tokenizer& tokenizer, const Prompt& prompt,
            const GenerationOptions& options);

  // The next text that is certain, in whole characters and never empty; nothing once the answer has
  // ended. Cancelling the session ends the answer without an error.
  std::optional<std::string> next();
  // Ends the answer as cancelled. next() still gives the text that was held back.
  void cancel() { answer_.cancel(); }
  bool finished() const { return answer_.finished(); }
  // So far. The finish reason counts once it has finished.
  const Generation& result() const { return answer_.result(); }

 private:
  Session& session_;
  Answer answer_;
};

// Runs a Generator to its end. `on_text`, which may be empty, gets each piece, and cancels the
// answer by returning false.
Generation generate(Session& session, const text::Tokenizer& tokenizer, const Prompt& prompt,
                    const GenerationOptions& options,
                    const std::function<bool(const std::string& text)>& on_text);

inline constexpr SchedulerLimits batch_limits = {.sequences = 16, .positions = 16384};

// Gives each prompt the answer that generate() would. Prompts join the batch as others finish.
// All are checked before any is evaluated. The session's own tokens stay as they are, and
// cancelling it ends every unfinished answer without an error.
std::vector<Generation> generate_batch(Session& session, const text::Tokenizer& tokenizer,
                                       std::span<const Prompt> prompts,
                                       const GenerationOptions& options,
                                       const SchedulerLimits& limits = batch_limits);

}  // namespace idaten::llm
