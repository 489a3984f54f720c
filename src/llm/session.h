// One sequence of tokens on its way through a model.
#pragma once

#include <atomic>
#include <functional>
#include <span>
#include <vector>

#include "llm/kv_pool.h"
#include "llm/model.h"
#include "runtime/execution.h"
#include "text/tokenizer/vocabulary.h"

namespace idaten::llm {

using text::TokenId;

struct SessionOptions {
  size_t context = 0;  // The most tokens; 0 for as many as the model allows.
  // The most tokens in one pass. It bounds the workspace, and never changes a result.
  size_t prefill_chunk = 512;
  // Setting this makes a running evaluation throw Cancelled. The session stays usable.
  std::atomic<bool>* cancel = nullptr;
  runtime::Sync sync = runtime::Sync::AtGathers;
};

// The context that these options give a model. Throws if they ask for more than it has.
size_t context_of(const models::Config& config, const SessionOptions& options);
// Throws ContextOverflow if the tokens do not fit.
void check_fits(size_t tokens, size_t context);
// Of a decoder's inputs, for one sequence.
std::vector<Shape> input_shapes(size_t tokens, size_t pages, size_t logit_rows);

// The model and the pool must outlive it.
class Session {
 public:
  Session(const Model& model, platform::WorkerPool& pool, const SessionOptions& options = {});

  const Model& model() const { return model_; }
  size_t context() const { return context_; }
  // Those whose keys and values are cached.
  std::span<const TokenId> tokens() const { return tokens_; }
  const KvPool& kv() const { return kv_; }
  // Invoking it repeats the last pass, which changes nothing.
  runtime::Execution& execution() { return execution_; }
  const runtime::Execution& execution() const { return execution_; }

  // Returns the logits after the last token, valid until the next call.
  std::span<const float> append(std::span<const TokenId> tokens);
  // Calls `visit` with the logits after each token, in order.
  void append(std::span<const TokenId> tokens,
              const std::function<void(std::span<const float> logits)>& visit);
  // Makes `tokens` the whole sequence, keeping the prefix that it shares with the current one.
  std::span<const float> assign(std::span<const TokenId> tokens);
  void truncate(size_t size);

 private:
  // Replaces all but the first `kept` tokens.
  std::span<const float> continue_from(size_t kept, std::span<const TokenId> tokens);
  // A copy, since a caller may pass a part of tokens(), which evaluation moves and overwrites.
  std::span<const TokenId> hold(std::span<const TokenId> tokens);
  // Computes logits for the last `logit_rows` tokens.
  void evaluate(std::span<const TokenId> tokens, size_t logit_rows);

  const Model& model_;
  SessionOptions options_;
  size_t context_;
  runtime::Execution execution_;
  KvPool kv_;
  std::vector<TokenId> tokens_;
  std::vector<TokenId> pending_;
  std::vector<int32_t> page_table_;  // At full length, so that growth never changes a shape.
  size_t pages_held_ = 0;
  std::vector<int32_t> positions_;
  std::vector<int32_t> sequences_;
  std::vector<int32_t> logit_rows_;
  std::vector<float> logits_;
};

}  // namespace idaten::llm
