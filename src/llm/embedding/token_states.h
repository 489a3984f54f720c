// The last hidden states of those tokens that a model pools, from an encoder or from a decoder.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "llm/embedding/text_preparer.h"
#include "llm/evaluator.h"

namespace idaten::llm {

class TokenStates {
 public:
  using Visit = std::function<void(size_t text, std::span<const float> state)>;

  // The model and the pool must outlive the result.
  static std::unique_ptr<TokenStates> of(const EmbeddingModel& model, platform::WorkerPool& pool,
                                         const SessionOptions& options);
  virtual ~TokenStates() = default;

  // In one call.
  virtual size_t most_texts() const = 0;
  // Of one text, or of several that fit a prefill chunk together. A text's states come in order.
  virtual void compute(std::span<const PreparedText* const> texts, const Visit& visit) = 0;
};

}  // namespace idaten::llm
