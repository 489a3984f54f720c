// Guesses at the next tokens, and the estimates that decide how many are worth checking.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace idaten::llm {

using text::TokenId;

inline constexpr size_t max_draft_tokens = 15;

struct Draft {
  std::vector<TokenId> tokens;
  // For each length from 0, how many tokens a pass that checks that much is expected to yield.
  std::vector<double> yields = {1};
  double chance = 1;  // That all of it is right.

  // `token_chance` is that of this token being right if those before it are.
  void add(TokenId token, double token_chance);
};

// How often a kind of guess has been right of late.
class HitRate {
 public:
  explicit HitRate(double prior) : hits_(prior * trials_) {}

  double value() const { return hits_ / trials_; }
  void record(bool hit);

 private:
  double trials_ = 4;
  double hits_;
};

// What passes cost on this machine at this depth, in plain passes of one token.
class PassCosts {
 public:
  // Whether the next pass has to be plain, to measure the unit. The rest needs that done once.
  bool needs_plain_pass() const { return plain_passes_ < 2 || passes_ - last_plain_pass_ >= 32; }
  double plain_seconds() const { return plain_seconds_; }
  double of(size_t drafted) const;
  void record(size_t drafted, double seconds);

  // Tokens for the cost of a plain pass, if `length` tokens of the draft are checked.
  double speed(const Draft& draft, size_t length) const {
    return draft.yields[length] / of(length);
  }
  // The fastest length, which is 0 if no other clearly beats a plain pass.
  size_t best_length(const Draft& draft) const;

 private:
  static constexpr double usual_cost_per_token = 0.1;

  struct Measured {
    double cost = 0;
    size_t valid_until = 0;  // So that a length which was slow in a busy moment is tried again.
  };

  size_t passes_ = 0;
  size_t plain_passes_ = 0;
  size_t last_plain_pass_ = 0;
  double plain_seconds_ = 0;
  double cost_per_token_ = usual_cost_per_token;  // For the lengths that have not been measured.
  std::array<Measured, max_draft_tokens + 1> measured_;
};

// Moves a running estimate of a duration. Interruptions only lengthen a sample, so it falls faster
// than it rises. An estimate of zero is none yet.
void follow_duration(double& estimate, double sample);

}  // namespace idaten::llm
