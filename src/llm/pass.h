// The step of all generation: one pass through the model that takes some answers forward.
#pragma once

#include <functional>
#include <limits>
#include <span>

#include "llm/answer.h"

namespace idaten::llm {

struct PassOptions {
  size_t rows = std::numeric_limits<size_t>::max();  // The prefill chunk bounds it too.
  // Called while an exception is handled, for each answer that cannot go on after it. Without it,
  // the exception leaves the pass.
  std::function<void(const Answer&)> on_error;
};

// Answers that are decoding get a row each, and prompts share what is left of the rows,
// in order. One that has the pass to itself also checks a draft. The answers are unfinished, and
// their sequences are of the session's pool. Returns false if the session was cancelled, which
// ends them all.
bool run_pass(Session& session, std::span<Answer* const> answers, const PassOptions& options = {});

}  // namespace idaten::llm
