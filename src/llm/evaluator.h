// Passes through a model, each for any number of sequences over one set of pools of pages.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "llm/batch_runner.h"
#include "llm/followers.h"
#include "llm/kv_pools.h"
#include "llm/model.h"
#include "llm/sequence.h"
#include "runtime/execution.h"

namespace idaten::llm {

struct SessionOptions {
  size_t context = 0;  // The most tokens of a sequence; 0 for as many as the model allows.
  // The most tokens in one pass. It bounds the workspace, and never changes a result.
  size_t prefill_chunk = 512;
  // Setting this makes a running evaluation throw Cancelled, or with ranks the next one. The
  // session stays usable.
  std::atomic<bool>* cancel = nullptr;
  runtime::Sync sync = runtime::Sync::AtGathers;
  // A small model that drafts where the context does not repeat itself; see DraftChoice.
  std::shared_ptr<const Model> draft_model;
};

// The context that these options give a model. Throws if they ask for more than it has.
size_t context_of(const models::Config& config, const SessionOptions& options);
// Throws ContextOverflow if the tokens do not fit.
void check_fits(size_t tokens, size_t context);
// How many of `tokens` go in the next pass, if a pass has room for `room`.
size_t next_chunk(size_t tokens, size_t room);

// One sequence's share of a pass.
struct Continuation {
  Sequence* sequence;
  std::span<const TokenId> tokens;
  size_t logit_rows;  // Logits are computed after this many of the last tokens.
  Rollback rollback;
};

// The model and the pool must outlive it.
class Evaluator {
 public:
  Evaluator(const Model& model, platform::WorkerPool& pool, const SessionOptions& options);

  const Model& model() const { return model_; }
  size_t context() const { return context_; }
  void limit_context(size_t most) { context_ = std::min(context_, most); }
  size_t prefill_chunk() const { return options_.prefill_chunk; }
  KvPools& kv() { return kv_; }
  const KvPools& kv() const { return kv_; }
  // That of the last pass.
  runtime::Execution& execution() { return runner_.execution(); }
  const runtime::Execution& execution() const { return runner_.execution(); }
  // Runs that on every rank. Repeating a pass spoils a recurrent state.
  void invoke();

  // Throws unless there are tokens, the model knows them, and they fit after `kept` others.
  void check(size_t kept, std::span<const TokenId> tokens) const;
  // Appends to each sequence, which is of these pools and appears once. If it throws, none has
  // grown, and a recurrent one may have lost tokens.
  void evaluate(std::span<const Continuation> batch);
  // Appends to one sequence, in chunks. Returns the logits after the last token.
  std::span<const float> append(Sequence& sequence, std::span<const TokenId> tokens,
                                const Rollback& rollback = {});
  // A row of the last pass, counted through its sequences in order.
  std::span<const float> logits(size_t row) const { return runner_.logits(row); }
  // What the last pass took, without planning it.
  double pass_seconds() const { return pass_seconds_; }

 private:
  void gather_inputs(std::span<const Continuation> batch);
  void gather_state(const Sequence& sequence, size_t row, size_t count);

  const Model& model_;
  SessionOptions options_;
  size_t context_;
  KvPools kv_;
  BatchRunner runner_;
  BatchInputs inputs_;
  std::optional<Followers> followers_;
  double pass_seconds_ = 0;
};

}  // namespace idaten::llm
