#include "llm/model_drafter.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace idaten::llm {
namespace {

constexpr size_t confidence_classes = 5;
// In plain passes: what drafting may lose before it rests, and the most that it can save up.
constexpr double first_credit = 3;
constexpr double most_credit = 12;
constexpr size_t shortest_rest = 128;
constexpr size_t longest_rest = 2048;

SessionOptions options_for_draft(const Model& target, SessionOptions options) {
  options.context =
      std::min(context_of(target.config, options), options.draft_model->config.context);
  options.draft_model = nullptr;
  return options;
}

}  // namespace

ModelDrafter::ModelDrafter(const Model& target, platform::WorkerPool& pool,
                           const SessionOptions& options)
    : target_vocabulary_(target.config.vocabulary),
      model_(options.draft_model),
      session_(*model_, pool, options_for_draft(target, options)),
      credit_(first_credit),
      next_rest_(shortest_rest) {
  for (size_t index = 0; index < confidence_classes; ++index) {
    by_confidence_.emplace_back((index + 0.75) / confidence_classes);
  }
}

bool ModelDrafter::can_read(std::span<const TokenId> context) const {
  return context.size() <= session_.context() &&
         static_cast<size_t>(std::ranges::max(context)) < model_->config.vocabulary;
}

// With the time for drafting it counted.
double ModelDrafter::speed(const Draft& draft, const PassCosts& costs) const {
  const size_t length = draft.tokens.size();
  return draft.yields.back() / (costs.of(length) + length * token_seconds_ / costs.plain_seconds());
}

// The best that a longer draft promises.
double ModelDrafter::best_speed_beyond(Draft draft, size_t most, const PassCosts& costs) const {
  double best = 0;
  while (draft.tokens.size() < most) {
    draft.add(0, overall_.value());
    best = std::max(best, speed(draft, costs));
  }
  return best;
}

Draft ModelDrafter::draft(const DraftRequest& request, const PassCosts& costs, double rival_speed) {
  Draft draft;
  last_confidences_.clear();
  drafting_seconds_ = 0;
  if (request.most == 0 || !can_read(request.context)) {
    return draft;
  }
  // The last token of a draft is not evaluated.
  const size_t room = std::min(session_.context() - request.context.size(),
                               session_.kv().room_for_draft(request.context.size()));
  const size_t most = std::min(request.most, room + 1);
  if (request.adaptive && resting_passes_ != 0) {
    --resting_passes_;
    return draft;
  }
  if (request.adaptive && rival_speed > 1 && best_speed_beyond(draft, most, costs) <= rival_speed) {
    return draft;
  }

  if (std::exchange(cache_scope_, request.cache_scope) != request.cache_scope) {
    session_.truncate(0);
  }
  // A copy draws the random numbers that the target will, so the two tend to choose alike.
  Sampler sampler = request.sampler;
  const kernels::RowKernels& kernels = model_->program.isa().rows();
  std::vector<TokenId> text(request.context.begin(), request.context.end());
  while (true) {
    const std::span<const float> logits =
        logits_after(text, {draft.tokens.empty() ? 0 : size_t{1}, request.marks});
    const TokenId token = text.emplace_back(sampler.sample(logits));
    const double confidence = std::exp(log_probability(kernels, logits, token));
    last_confidences_.push_back(
        std::min(static_cast<size_t>(confidence * confidence_classes), confidence_classes - 1));
    draft.add(token, by_confidence_[last_confidences_.back()].value());
    if (draft.tokens.size() == most ||
        (request.adaptive && best_speed_beyond(draft, most, costs) <= speed(draft, costs))) {
      return draft;
    }
  }
}

std::span<const float> ModelDrafter::logits_after(std::span<const TokenId> text,
                                                  const Rollback& rollback) {
  // After a draft that was right throughout, two tokens are new. More than that is catching up.
  const bool is_step = text.size() - session_.sequence().reusable(text) <= 2;
  const std::span<const float> logits = session_.assign(text, rollback);
  if (is_step) {
    drafting_seconds_ += session_.evaluator().pass_seconds();
    follow_duration(token_seconds_, session_.evaluator().pass_seconds());
  }
  return logits.first(std::min(logits.size(), target_vocabulary_));
}

void ModelDrafter::record(const DraftOutcome& outcome, const PassCosts& costs) {
  const auto [checked, accepted, seconds] = outcome;
  for (size_t index = 0; index < std::min(checked, accepted + 1); ++index) {
    overall_.record(index < accepted);
    by_confidence_[last_confidences_[index]].record(index < accepted);
  }
  if (costs.plain_seconds() == 0) {
    return;
  }
  credit_ += accepted + 1 - (drafting_seconds_ + seconds) / costs.plain_seconds();
  if (credit_ < 0) {
    credit_ = first_credit;
    resting_passes_ = std::exchange(next_rest_, std::min(2 * next_rest_, longest_rest));
  } else if (credit_ > most_credit) {
    credit_ = most_credit;
    next_rest_ = shortest_rest;
  }
}

}  // namespace idaten::llm
