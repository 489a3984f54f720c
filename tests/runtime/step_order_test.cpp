#include "lowering/step_order.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace idaten::lowering {
namespace {

using platform::all_groups;

// A random plan, with the happens-before order that the executor's rules give it.
struct RandomPlan {
  StepOrder order;
  std::vector<size_t> groups;
  std::vector<std::set<size_t>> before;
  std::vector<size_t> meetings;

  RandomPlan(unsigned seed, size_t group_count, Sync sync) : order(group_count, sync) {
    std::minstd_rand random(seed);
    for (size_t step = 0; step < 60; ++step) {
      if (random() % 6 == 0) {
        order.meet();
        meetings.push_back(step);
      }
      const size_t group = random() % 12 == 0 ? all_groups : random() % group_count;
      std::vector<size_t> direct = order.add(group, step / 2);
      for (size_t earlier = 0; earlier < step && group != all_groups; ++earlier) {
        if (groups[earlier] == group) {
          direct.push_back(earlier);
        }
      }
      std::set<size_t> all(direct.begin(), direct.end());
      for (const size_t earlier : direct) {
        all.insert(before[earlier].begin(), before[earlier].end());
      }
      groups.push_back(group);
      before.push_back(all);
    }
  }

  std::vector<size_t> steps_of(size_t group) const {
    std::vector<size_t> steps;
    for (size_t step = 0; step < groups.size(); ++step) {
      if (groups[step] == group) {
        steps.push_back(step);
      }
    }
    return steps;
  }
};

TEST(StepOrder, AStepAfterAMeetingFollowsEveryStepBeforeIt) {
  for (unsigned seed = 1; seed <= 40; ++seed) {
    RandomPlan plan(seed, 2 + seed % 4, seed % 2 == 0 ? Sync::AtGathers : Sync::Lockstep);
    for (const size_t step : plan.steps_of(all_groups)) {
      plan.meetings.insert(plan.meetings.end(), {step, step + 1});
    }
    for (const size_t meeting : plan.meetings) {
      for (size_t step = meeting; step < plan.groups.size(); ++step) {
        const std::set<size_t>& before = plan.before[step];
        ASSERT_EQ(std::distance(before.begin(), before.lower_bound(meeting)), meeting) << seed;
      }
    }
  }
}

TEST(StepOrder, ASharedBufferLivesUntilItsLastUseIsSureToBeOver) {
  for (unsigned seed = 1; seed <= 40; ++seed) {
    const RandomPlan plan(seed, 2 + seed % 4, Sync::AtGathers);
    for (const size_t owner : {size_t{0}, all_groups}) {
      const std::vector<size_t> own = plan.steps_of(owner);
      for (size_t use = own.empty() ? SIZE_MAX : own[0]; use < plan.groups.size(); ++use) {
        const size_t next = plan.order.life_of(owner, own[0], use, true).last + 1;
        ASSERT_TRUE(next == own.size() || plan.before[own[next]].contains(use)) << seed;
      }
    }
  }
}

TEST(StepOrder, GroupsWaitOnlyWhereTheyMeet) {
  StepOrder order(2, Sync::AtGathers);
  using Waits = std::vector<size_t>;
  EXPECT_EQ(order.add(0, 0), Waits());
  EXPECT_EQ(order.add(1, 1), Waits());
  EXPECT_EQ(order.add(0, 2), Waits());
  order.meet();
  EXPECT_EQ(order.add(0, 3), Waits{1});
  EXPECT_EQ(order.add(1, 3), Waits{2});
  EXPECT_EQ(order.add(0, 4), Waits());
  order.meet();
  order.add(0, 5);
  // Group 1 reads in step 4 what group 0 wrote in step 2, its second.
  EXPECT_EQ(order.life_of(0, 2, 4, true).first, 1);
  EXPECT_EQ(order.life_of(0, 2, 4, true).last, 3);
  EXPECT_EQ(order.life_of(0, 2, 3, false).last, 2);
}

}  // namespace
}  // namespace idaten::lowering
