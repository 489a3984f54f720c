#include "llm/draft.h"

#include <gmock/gmock.h>

#include <cmath>

#include "llm/ngram_drafter.h"
#include "support/random.h"

namespace idaten::llm {
namespace {

using ::testing::ElementsAre;
using Tokens = std::vector<TokenId>;

Draft draft_after(const Tokens& text, size_t most) {
  NgramDrafter drafter;
  for (size_t size = 1; size <= text.size(); ++size) {
    drafter.observe(std::span(text).first(size));
  }
  return drafter.draft(text, most);
}

Draft draft_with_chance(double chance) {
  Draft draft;
  while (draft.tokens.size() < max_draft_tokens) {
    draft.add(0, chance);
  }
  return draft;
}

// After a pass of each length on a machine where those take these times.
template <typename Seconds>
PassCosts costs_where(const Seconds& seconds) {
  PassCosts costs;
  for (size_t length = 0; length <= max_draft_tokens; ++length) {
    costs.record(length, seconds(length));
  }
  return costs;
}

TEST(NgramDrafter, ContinuesTheLongestMatch) {
  EXPECT_THAT(draft_after({1, 2, 3, 4, 5, 9, 3, 7, 8, 2, 3}, 3).tokens, ElementsAre(4, 5, 9));
  EXPECT_THAT(draft_after({1, 2, 3}, 3).tokens, ElementsAre());
}

TEST(NgramDrafter, ACycleRunsOnPastTheEndOfTheContext) {
  EXPECT_THAT(draft_after({9, 1, 2, 1}, 5).tokens, ElementsAre(2, 1, 2, 1, 2));
}

TEST(NgramDrafter, ResumesACopyNearWhereItBrokeOff) {
  const Tokens text = {1, 2, 3, 4, 5,  6, 0, 7, 8, 20, 21, 0, 22, /* the copy */ 1,
                       2, 3, 4, 5, 30, 0};
  EXPECT_THAT(draft_after(text, 2).tokens, ElementsAre(7, 8));
}

TEST(NgramDrafter, LearnsHowFarToTrustAMatch) {
  Tokens noise = testing::Random().indices(400, 20);
  EXPECT_LT(draft_after(noise, 1).chance, 0.3);
  const Tokens copy(noise.begin(), noise.begin() + 100);
  noise.insert(noise.end(), copy.begin(), copy.end());
  EXPECT_GT(draft_after(noise, 1).chance, 0.98);
}

TEST(PassCosts, TheBestLengthGrowsWithAcceptance) {
  const PassCosts costs = costs_where([](size_t length) { return 0.01 * (1 + 0.2 * length); });
  EXPECT_EQ(costs.best_length(draft_with_chance(0.2)), 0);
  // 1.6 / 1.2, 1.96 / 1.4 and 2.176 / 1.6.
  EXPECT_EQ(costs.best_length(draft_with_chance(0.6)), 2);
  EXPECT_EQ(costs.best_length(draft_with_chance(1)), max_draft_tokens);
}

TEST(PassCosts, FollowsWhatTheMachineCharges) {
  EXPECT_EQ(
      costs_where([](size_t length) { return 1.0 + length; }).best_length(draft_with_chance(1)), 0);
  // A second tile of rows starts at the fifth.
  EXPECT_EQ(costs_where([](size_t length) {
              return 1 + std::floor(length / 4.0);
            }).best_length(draft_with_chance(0.9)),
            3);
}

TEST(PassCosts, ForgetsABusyMoment) {
  PassCosts costs = costs_where([](size_t length) { return length == 0 ? 1 : 100; });
  EXPECT_EQ(costs.best_length(draft_with_chance(0.9)), 0);
  for (size_t pass = 0; pass < 1000; ++pass) {
    costs.record(0, 1);
  }
  EXPECT_GT(costs.best_length(draft_with_chance(0.9)), 0);
}

}  // namespace
}  // namespace idaten::llm
