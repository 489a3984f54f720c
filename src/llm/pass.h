// The step of all generation: one pass through the model that takes some answers forward.
#pragma once

#include <span>

#include "llm/answer.h"

namespace idaten::llm {

// Answers that are decoding get a row each, and prompts share what is left of the prefill chunk,
// in order. One that has the pass to itself also checks a draft. The answers are unfinished, and
// their sequences are of the session's pool. Returns false if the session was cancelled, which
// ends them all.
bool run_pass(Session& session, std::span<Answer* const> answers);

}  // namespace idaten::llm
