// One caller's use of a model: an evaluator, a sequence of its own, and what speculation has
// learnt.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "llm/evaluator.h"

namespace idaten::llm {

class Speculator;

// The model and the pool must outlive it.
class Session {
 public:
  Session(const Model& model, platform::WorkerPool& pool, const SessionOptions& options = {});
  ~Session();

  const Model& model() const { return evaluator_.model(); }
  size_t context() const { return evaluator_.context(); }
  // What the next append() continues.
  std::span<const TokenId> tokens() const { return sequence_.text(); }
  const KvPools& kv() const { return evaluator_.kv(); }
  // That of the last pass.
  runtime::Execution& execution() { return evaluator_.execution(); }
  const runtime::Execution& execution() const { return evaluator_.execution(); }

  Evaluator& evaluator() { return evaluator_; }
  Sequence& sequence() { return sequence_; }
  Speculator& speculator() { return *speculator_; }

  // Returns the logits after the last token, valid until the next call.
  std::span<const float> append(std::span<const TokenId> tokens);
  // Calls `visit` with the logits after each token, in order.
  void append(std::span<const TokenId> tokens,
              const std::function<void(std::span<const float> logits)>& visit);
  // Makes `tokens` the whole sequence, keeping the prefix that it shares with the current one.
  std::span<const float> assign(std::span<const TokenId> tokens,
                                const std::optional<Rollback>& rollback = {});
  void truncate(size_t size) { sequence_.truncate(size); }

 private:
  // Keeps the first `kept` tokens, and returns what must be evaluated for `tokens` to follow them.
  // That is a copy, since a caller may pass a part of tokens(), which evaluation overwrites.
  std::span<const TokenId> replace_from(size_t kept, std::span<const TokenId> tokens);
  std::span<const float> evaluate(std::span<const TokenId> tokens,
                                  const std::optional<Rollback>& rollback);

  Evaluator evaluator_;
  Sequence sequence_;
  std::unique_ptr<Speculator> speculator_;
  std::vector<TokenId> pending_;
};

}  // namespace idaten::llm
