// Passes through a model, each for any number of sequences over one set of pools of pages.
#pragma once

#include <algorithm>
#include <atomic>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "llm/kv_pools.h"
#include "llm/model.h"
#include "llm/sequence.h"
#include "runtime/execution.h"

namespace idaten::llm {

struct SessionOptions {
  size_t context = 0;  // The most tokens of a sequence; 0 for as many as the model allows.
  // The most tokens in one pass. It bounds the workspace, and never changes a result.
  size_t prefill_chunk = 512;
  // Setting this makes a running evaluation throw Cancelled. The session stays usable.
  std::atomic<bool>* cancel = nullptr;
  runtime::Sync sync = runtime::Sync::AtGathers;
  // A small model that drafts where the context does not repeat itself; see DraftChoice.
  std::shared_ptr<const Model> draft_model;
};

// The context that these options give a model. Throws if they ask for more than it has.
size_t context_of(const models::Config& config, const SessionOptions& options);
// Throws ContextOverflow if the tokens do not fit.
void check_fits(size_t tokens, size_t context);
// Of a decoder's inputs.
std::vector<Shape> input_shapes(const ir::Graph& graph, size_t tokens, size_t pages,
                                size_t logit_rows, size_t sequences = 1);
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
  // That of the last pass. Invoking it repeats the pass, which spoils a recurrent state.
  runtime::Execution& execution() { return plans_.front().execution; }
  const runtime::Execution& execution() const { return plans_.front().execution; }

  // Throws unless there are tokens, the model knows them, and they fit after `kept` others.
  void check(size_t kept, std::span<const TokenId> tokens) const;
  // Appends to each sequence, which is of these pools and appears once. If it throws, none has
  // grown, and a recurrent one may have lost tokens.
  void evaluate(std::span<const Continuation> batch);
  // Appends to one sequence, in chunks. Returns the logits after the last token.
  std::span<const float> append(Sequence& sequence, std::span<const TokenId> tokens,
                                const Rollback& rollback = {});
  // A row of the last pass, counted through its sequences in order.
  std::span<const float> logits(size_t row) const;
  // What the last pass took, without planning it.
  double pass_seconds() const { return pass_seconds_; }

 private:
  struct Plan {
    explicit Plan(const Evaluator& owner);

    std::vector<Shape> shapes;
    runtime::Execution execution;
  };

  void gather_inputs(std::span<const Continuation> batch);
  void gather_state(const Sequence& sequence, size_t row, size_t count);
  const void* input_data(size_t input) const;
  runtime::Execution& prepare(std::span<const Continuation> batch);
  runtime::Execution& plan_for(const std::vector<Shape>& shapes);

  const Model& model_;
  platform::WorkerPool& pool_;
  SessionOptions options_;
  size_t context_;
  size_t table_columns_;  // For a whole context, so that growth never changes a shape.
  size_t row_width_;      // Of the output.
  KvPools kv_;
  std::shared_ptr<runtime::Workspace> workspace_ = std::make_shared<runtime::Workspace>();
  std::list<Plan> plans_;  // The most recently used comes first.
  std::vector<TokenId> tokens_;
  std::vector<int32_t> positions_;
  std::vector<int32_t> sequences_;
  std::vector<int32_t> page_table_;
  std::vector<int32_t> logit_rows_;
  std::vector<int32_t> window_table_;
  std::vector<ir::Stretch> stretches_;
  std::vector<int32_t> regimes_;
  std::vector<float> logits_;
  double pass_seconds_ = 0;
};

}  // namespace idaten::llm
