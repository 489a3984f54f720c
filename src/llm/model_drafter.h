// Drafts from a small model that shares the vocabulary.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "llm/draft.h"
#include "llm/sampler.h"
#include "llm/session.h"

namespace idaten::llm {

// What a draft is to continue.
struct DraftRequest {
  std::span<const TokenId> context;
  const Sampler& sampler;
  size_t most;
  bool adaptive;                  // Otherwise the draft is as long as it can be.
  std::span<const size_t> marks;  // See Rollback.
  uint64_t cache_scope;
};

// Of the pass that checked the last draft.
struct DraftOutcome {
  size_t checked;
  size_t accepted;
  double seconds;
};

class ModelDrafter {
 public:
  // The options are those of the target's session.
  ModelDrafter(const Model& target, platform::WorkerPool& pool, const SessionOptions& options);

  // Drafts while one more token promises to repay its cost. It leaves the pass to a rival draft
  // that promises more, as PassCosts::speed() counts.
  Draft draft(const DraftRequest& request, const PassCosts& costs, double rival_speed);
  void record(const DraftOutcome& outcome, const PassCosts& costs);

 private:
  bool can_read(std::span<const TokenId> context) const;
  std::span<const float> logits_after(std::span<const TokenId> text, const Rollback& rollback);
  double speed(const Draft& draft, const PassCosts& costs) const;
  double best_speed_beyond(Draft draft, size_t most, const PassCosts& costs) const;

  size_t target_vocabulary_;
  std::shared_ptr<const Model> model_;
  Session session_;
  uint64_t cache_scope_ = 0;  // Of the tokens that the session holds.
  double token_seconds_ = 0;
  HitRate overall_{0.75};
  std::vector<HitRate> by_confidence_;
  std::vector<size_t> last_confidences_;  // Indices into those, for the last draft.
  double drafting_seconds_ = 0;           // For the last draft.
  // The time that drafts have really saved of late. When that runs out, drafting rests for longer
  // each time, and then tries again in case the text has changed.
  double credit_;
  size_t next_rest_;
  size_t resting_passes_ = 0;
};

}  // namespace idaten::llm
