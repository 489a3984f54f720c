// One caller's use of a model: an evaluator, a sequence of its own, and what speculation has
// learnt.
#pragma once

#include <functional>
#include <memory>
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
  // Those whose keys and values are cached.
  std::span<const TokenId> tokens() const { return sequence_.tokens(); }
  const KvPool& kv() const { return evaluator_.kv(); }
  // Invoking it repeats the last pass, which changes nothing.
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
  std::span<const float> assign(std::span<const TokenId> tokens);
  void truncate(size_t size) { sequence_.truncate(size); }

 private:
  // Replaces all but the first `kept` tokens.
  std::span<const float> continue_from(size_t kept, std::span<const TokenId> tokens);
  // A copy, since a caller may pass a part of tokens(), which evaluation moves and overwrites.
  std::span<const TokenId> hold(std::span<const TokenId> tokens);

  Evaluator evaluator_;
  Sequence sequence_;
  std::unique_ptr<Speculator> speculator_;
  std::vector<TokenId> pending_;
};

}  // namespace idaten::llm
