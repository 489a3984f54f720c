// How well a model predicts a text.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "llm/session.h"

namespace idaten::llm {

using Window = std::vector<TokenId>;

// Cuts `tokens` into windows of at most `size` that each begin with `start`. Throws unless there
// is something to predict.
std::vector<Window> cut_into_windows(std::span<const TokenId> tokens,
                                     std::span<const TokenId> start, size_t size);

struct Perplexity {
  double log_probability = 0;
  size_t scored_tokens = 0;

  // Scores every token but the first, with nothing before the window. `visit` sees all the logits.
  void add(Session& session, const Window& window,
           const std::function<void(std::span<const float> logits)>& visit);
  double value() const;
};

}  // namespace idaten::llm
