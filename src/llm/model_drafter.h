// Drafts from a small model that shares the vocabulary.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "llm/draft.h"
#include "llm/sampler.h"
#include "llm/session.h"
#include "text/tokenizer/tokenizer.h"

namespace idaten::llm {

// For SessionOptions::draft_model. Throws, before reading any weights, if its tokens are not those
// of `tokenizer`.
std::shared_ptr<const Model> load_draft_model(const std::filesystem::path& path,
                                              const text::Tokenizer& tokenizer,
                                              platform::WorkerPool& pool,
                                              runtime::WeightsCache* cache = nullptr);

// What a draft is to continue.
struct DraftRequest {
  std::span<const TokenId> context;
  const Sampler& sampler;
  size_t most;
  bool adaptive;  // Otherwise the draft is as long as it can be.
};

class ModelDrafter {
 public:
  // The options are those of the target's session.
  ModelDrafter(const Model& target, platform::WorkerPool& pool, const SessionOptions& options);

  // Drafts while one more token promises to repay its cost, and nothing unless that promises to
  // beat `rival_speed`, as PassCosts::speed() counts.
  Draft draft(const DraftRequest& request, const PassCosts& costs, double rival_speed);
  // Of the last draft, `checked` tokens went through the target, which agreed with `accepted`.
  void record(size_t checked, size_t accepted);

 private:
  bool can_read(std::span<const TokenId> context) const;
  std::span<const float> logits_after(std::span<const TokenId> text);
  double speed(const Draft& draft, const PassCosts& costs) const;
  double best_speed_beyond(Draft draft, size_t most, const PassCosts& costs) const;

  size_t target_vocabulary_;
  std::shared_ptr<const Model> model_;
  Session session_;
  double token_seconds_ = 0;
  HitRate overall_{0.75};
  std::vector<HitRate> by_confidence_;
  std::vector<size_t> last_confidences_;  // Indices into those, for the last draft.
  // While drafting does not pay, it is tried at growing intervals in case the text has changed.
  size_t idle_passes_ = 0;
  size_t patience_;
};

}  // namespace idaten::llm
