// Plans on a pool of several groups.
#include <gmock/gmock.h>

#include <algorithm>
#include <map>

#include "base/stopwatch.h"
#include "platform/recorded_plan.h"
#include "support/errors.h"
#include "support/latch.h"

namespace idaten::platform {
namespace {

using ::testing::ElementsAre;
using testing::fails_with;
using testing::Random;

template <typename Body>
Step step_in(size_t group, const Body& body, size_t tasks, std::vector<size_t> waits = {}) {
  Step step = make_step(body, tasks);
  step.group = group;
  step.waits = std::move(waits);
  return step;
}

// Each worker's scratch, which tells it from the others, and its group.
std::map<std::byte*, size_t> groups_by_scratch(WorkerPool& pool) {
  std::vector<std::byte*> scratches(pool.workers());
  on_every_worker(pool, 1, [&](size_t task, std::byte* scratch) { scratches[task] = scratch; });
  std::map<std::byte*, size_t> groups;
  for (size_t group = 0, worker = 0; group < pool.groups().size(); ++group) {
    for (size_t rank = 0; rank < pool.groups()[group].workers; ++rank) {
      groups[scratches[worker++]] = group;
    }
  }
  return groups;
}

TEST(WorkerGroups, KeepTheirOwnOrderAndHonourWaits) {
  Random random;
  for (int trial = 0; trial < 12; ++trial) {
    std::vector<size_t> sizes(random.between(2, 6));
    std::ranges::generate(sizes, [&] { return random.between(1, 4); });
    WorkerPool pool(layout_of(sizes));
    for (int plan = 0; plan < 8; ++plan) {
      ASSERT_TRUE(runs_a_plan(pool, random)) << "trial " << trial;
    }
  }
}

TEST(WorkerGroups, SurviveRandomDelaysWith192Workers) {
  Random random;
  for (const std::vector<size_t>& sizes :
       {std::vector<size_t>{48, 48, 48, 48}, {1, 70, 32, 5, 60, 24}, std::vector<size_t>(64, 3)}) {
    WorkerPool pool(layout_of(sizes));
    for (int plan = 0; plan < 4; ++plan) {
      ASSERT_TRUE(runs_a_plan(pool, random, 60)) << sizes.size() << " groups";
    }
  }
}

TEST(WorkerGroups, CanOutnumberTheThreads) {
  Random random;
  for (const size_t groups : {2, 3, 8, 64}) {
    for (size_t threads = 1; threads < std::min<size_t>(groups, 6); ++threads) {
      WorkerPool pool({std::vector<WorkerGroup>(groups, {1}), threads});
      ASSERT_EQ(pool.workers(), threads);
      for (int plan = 0; plan < 6; ++plan) {
        ASSERT_TRUE(runs_a_plan(pool, random, 40)) << groups << " groups on " << threads;
      }
    }
  }
}

TEST(WorkerGroups, AGroupRunsAheadOfAnotherThatIsStuck) {
  for (const size_t stuck_group : {0, 1}) {
    WorkerPool pool(layout_of({2, 2}));
    testing::Latch others_done(3);
    std::string order;
    const auto stuck = [&](size_t, std::byte*) {
      others_done.wait();
      order += 's';
    };
    const auto other = [&](size_t, std::byte*) {
      order += 'o';
      others_done.count_down();
    };
    std::vector<Step> steps(4, make_step(other, 1));
    steps[0] = make_step(stuck, 1);
    for (size_t index = 0; index < steps.size(); ++index) {
      steps[index].group = index == 0 ? stuck_group : 1 - stuck_group;
    }
    pool.run({steps});
    EXPECT_EQ(order, "ooos");
  }
}

TEST(WorkerGroups, GoOnAfterTheirOwnShareUnlessTheyWaitForTheStep) {
  WorkerPool pool(layout_of({1, 1}));
  testing::Latch ran_ahead(1);
  std::string order;
  const auto shared = [&](size_t task, std::byte*) {
    if (task == 1) {
      ran_ahead.wait();
      std::this_thread::sleep_for(long_pause);
    }
    order += std::to_string(task);
  };
  const auto ahead = [&](size_t, std::byte*) {
    order += 'a';
    ran_ahead.count_down();
  };
  const auto waiting = [&](size_t, std::byte*) { order += 'w'; };
  const Step steps[] = {step_in(all_groups, shared, 2), step_in(0, ahead, 1),
                        step_in(0, waiting, 1, {0})};
  pool.run({steps});
  EXPECT_EQ(order, "0a1w");
}

TEST(WorkerGroups, ShareAStepInProportionToTheirWorkers) {
  WorkerPool pool(layout_of({1, 3, 2}));
  const auto group_of = groups_by_scratch(pool);
  const auto groups_that_run = [&](size_t tasks) {
    std::string groups(tasks, '-');
    pool.parallel_for(tasks, 1, [&](size_t task, std::byte* scratch) {
      groups[task] = "012"[group_of.at(scratch)];
    });
    return groups;
  };
  EXPECT_EQ(groups_that_run(12), "001111112222");
  EXPECT_EQ(groups_that_run(3), "012");
  EXPECT_EQ(groups_that_run(2), "01");
  EXPECT_EQ(groups_that_run(1), "0");
}

TEST(WorkerGroups, EachRunTheirOwnLoopAndAllAtOnce) {
  WorkerPool pool(layout_of({2, 3, 1}));
  const auto group_of = groups_by_scratch(pool);
  const size_t counts[] = {50, 0, 3};
  std::string visits[] = {std::string(50, '0'), "", "000"};
  testing::Latch both_started(2);
  pool.parallel_for_groups(counts, 1, [&](size_t group, size_t index, std::byte* scratch) {
    EXPECT_EQ(group_of.at(scratch), group);
    ++visits[group].at(index);
    if (index == 0) {
      both_started.arrive_and_wait();
    }
  });
  EXPECT_THAT(visits, ElementsAre(std::string(50, '1'), "", "111"));

  const auto last_fails = [](size_t group, size_t, std::byte*) {
    if (group == 2) {
      fail(ErrorCode::Io, "the disk is gone");
    }
  };
  EXPECT_THAT([&] { pool.parallel_for_groups(counts, 0, last_fails); },
              fails_with(ErrorCode::Io, "the disk is gone"));
  EXPECT_THAT([&] { pool.parallel_for_groups(std::span(counts).first(2), 0, last_fails); },
              fails_with(ErrorCode::InvalidArgument, "2 loops for 3 groups"));
}

TEST(WorkerGroups, AllFinishAHaltedPlan) {
  WorkerPool pool(layout_of({2, 2, 2}));
  std::atomic<bool> halt = false;
  std::atomic<size_t> later_runs = 0;
  const auto halting = [&](size_t, std::byte*) { halt = true; };
  const auto later = [&](size_t, std::byte*) { ++later_runs; };
  const Step steps[] = {step_in(1, halting, 1), step_in(all_groups, later, 50, {0}),
                        step_in(2, later, 5, {1})};
  pool.run({steps, 0, &halt});
  EXPECT_EQ(later_runs, 0);
}

TEST(WorkerGroups, RecordWhenTheyReachStartAndFinishTheirSteps) {
  for (const WorkerLayout& layout : {layout_of({2, 8}), WorkerLayout{{{1}, {1}}, 1}}) {
    WorkerPool pool(layout);
    for (int trial = 0; trial < 20; ++trial) {
      double held_until = 0;
      const auto held = [&](size_t, std::byte*) { held_until = steady_seconds(); };
      const auto nothing = [](size_t, std::byte*) {};
      const Step steps[] = {step_in(0, held, 1), step_in(1, nothing, 9, {0}),
                            step_in(all_groups, nothing, 1)};
      std::vector<StepTime> times(6);
      const double begin = steady_seconds();
      pool.run({.steps = steps, .times = times});
      const double end = steady_seconds();
      for (const auto& [own, shared] :
           {std::pair(times[0], times[4]), std::pair(times[3], times[5])}) {
        EXPECT_TRUE(std::ranges::is_sorted(std::vector{begin, own.arrived, own.started,
                                                       own.finished, shared.arrived, shared.started,
                                                       shared.finished, end}));
      }
      EXPECT_GE(times[0].finished, held_until);
      EXPECT_GE(times[3].started, held_until);
      EXPECT_EQ(times[1].finished + times[2].finished, 0);
    }
  }
}

}  // namespace
}  // namespace idaten::platform
