#include "llm/draft.h"

#include <algorithm>

namespace idaten::llm {

void Draft::add(TokenId token, double token_chance) {
  tokens.push_back(token);
  chance *= token_chance;
  yields.push_back(yields.back() + chance);
}

void HitRate::record(bool hit) {
  constexpr double memory = 0.97;
  trials_ = trials_ * memory + 1;
  hits_ = hits_ * memory + (hit ? 1 : 0);
}

void follow_duration(double& estimate, double sample) {
  if (estimate == 0) {
    estimate = sample;
  } else if (sample < estimate) {
    estimate += (sample - estimate) / 2;
  } else {
    estimate += (std::min(sample, 1.5 * estimate) - estimate) / 4;
  }
}

double PassCosts::of(size_t drafted) const {
  const Measured& measured = measured_[drafted];
  return passes_ < measured.valid_until ? measured.cost : 1 + cost_per_token_ * drafted;
}

void PassCosts::record(size_t drafted, double seconds) {
  constexpr size_t valid_passes = 256;
  ++passes_;
  if (drafted == 0) {
    follow_duration(plain_seconds_, seconds);
    ++plain_passes_;
    last_plain_pass_ = passes_;
    // An estimate that is too high stops all drafts, and so would never be corrected.
    cost_per_token_ += (usual_cost_per_token - cost_per_token_) / valid_passes;
  } else if (plain_seconds_ > 0) {
    // No pass costs less than a plain one, or more than a plain one for each of its tokens.
    const double sample = std::clamp(seconds / plain_seconds_, 1.0, 1.0 + drafted);
    double cost = passes_ < measured_[drafted].valid_until ? measured_[drafted].cost : 0;
    follow_duration(cost, sample);
    measured_[drafted] = {cost, passes_ + valid_passes};
    cost_per_token_ += ((cost - 1) / drafted - cost_per_token_) / 4;
  }
}

size_t PassCosts::best_length(const Draft& draft) const {
  size_t best = 0;
  double best_speed = 1.05;  // The estimates are no more exact than this.
  for (size_t length = 1; length <= draft.tokens.size(); ++length) {
    if (speed(draft, length) > best_speed) {
      best = length;
      best_speed = speed(draft, length);
    }
  }
  return best;
}

}  // namespace idaten::llm
