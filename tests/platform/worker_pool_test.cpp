#include "platform/worker_pool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <thread>

#include "platform/cpu_control.h"
#include "platform/plan_run.h"
#include "platform/recorded_plan.h"
#include "support/errors.h"
#include "support/random.h"

namespace idaten::platform {
namespace {

using testing::fails_with;
using testing::Random;

TEST(WorkerPool, RunsEveryTaskOnceAndStepsInOrder) {
  Random random;
  for (size_t workers = 1; workers <= 16; ++workers) {
    WorkerPool pool(workers);
    for (int plan = 0; plan < 8; ++plan) {
      ASSERT_TRUE(runs_a_plan(pool, random)) << workers << " workers";
    }
  }
}

TEST(PlanRun, AWaitingWorkerHelpsAnotherGroupOnlyOnItsOwnNode) {
  for (const unsigned other_node : {0, 1}) {
    std::byte scratches[2];
    std::vector<std::byte*> runners(4);
    const auto record = [&](size_t task, std::byte* scratch) { runners[task] = scratch; };
    const auto nothing = [](size_t, std::byte*) {};
    std::vector<Step> steps = {make_step(record, runners.size()), make_step(nothing, 1)};
    steps[0].group = 1;
    steps[1].waits = {0};
    PlanRun run(std::vector<WorkerGroup>{{1, {}, 0}, {1, {}, other_node}});
    run.start({steps});
    {
      std::jthread waiter([&] { run.work({0, 0}, &scratches[0]); });
      if (other_node == 0) {
        waiter.join();
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(5));  // A head start.
      run.work({1, 0}, &scratches[1]);
    }
    EXPECT_EQ(runners, std::vector(runners.size(), &scratches[other_node]));
  }
}

TEST(PlanRun, AnyOneWorkerFinishesAPlanAndLatecomersRepeatNothing) {
  Random random;
  const size_t sizes[] = {5};
  PlanRun run(layout_of({sizes[0]}).groups);
  for (size_t first = 0; first < sizes[0]; ++first) {
    const RecordedPlan recorded(random, 10, layout_of({sizes[0]}).groups);
    run.start(recorded.plan());
    for (size_t offset = 0; offset < sizes[0]; ++offset) {
      run.work({0, (first + offset) % sizes[0]}, nullptr);
      ASSERT_TRUE(recorded.ran_once_in_order()) << first << " + " << offset;
    }
  }
}

TEST(WorkerPool, AFastWorkerTakesTheTasksOfASlowOne) {
  WorkerPool pool(2);
  testing::Latch slow_started(1);
  testing::Latch stolen(1);
  std::vector<std::byte*> runners(100);
  // The slow worker's own tasks are 0 to 49.
  pool.parallel_for(runners.size(), 1, [&](size_t task, std::byte* scratch) {
    runners[task] = scratch;
    if (task == 0) {
      slow_started.count_down();
      stolen.wait();
    } else if (task == 50) {
      slow_started.wait();
    } else if (task == 30) {
      stolen.count_down();
    }
  });
  EXPECT_LE(std::ranges::count(runners, runners[0]), 30);
}

TEST(WorkerPool, WakesEverySleepingWorkerWithScratchOfItsOwn) {
  WorkerPool pool(5);
  for (const size_t bytes : {100, 70000, 8}) {
    std::this_thread::sleep_for(long_pause);
    std::vector<std::byte*> scratches(pool.workers());
    on_every_worker(pool, bytes, [&](size_t task, std::byte* scratch) {
      std::memset(scratch, static_cast<int>(task), bytes);
      scratches[task] = scratch;
    });
    for (size_t task = 0; task < scratches.size(); ++task) {
      EXPECT_EQ(reinterpret_cast<uintptr_t>(scratches[task]) % 4096, 0);
      EXPECT_EQ(std::count(scratches[task], scratches[task] + bytes, std::byte(task)), bytes);
    }
  }
}

TEST(WorkerPool, OnlyAWorkersFirstTaskOfAStepFindsZeroInItsScratch) {
  WorkerPool pool(4);
  std::atomic<size_t> wrong = 0;
  const auto body_of = [&](std::byte step) {
    return [&wrong, step](size_t /*task*/, std::byte* scratch) {
      const bool is_first = std::exchange(scratch[1], step) != step;
      wrong += is_first != (std::exchange(scratch[0], step) == std::byte{0}) ? 1 : 0;
    };
  };
  std::vector<decltype(body_of({}))> bodies;
  std::vector<Step> steps;
  bodies.reserve(100);
  while (bodies.size() < 100) {
    bodies.push_back(body_of(static_cast<std::byte>(bodies.size() + 1)));
    steps.push_back(make_step(bodies.back(), 40));
  }
  pool.run({steps, 2});
  EXPECT_EQ(wrong, 0);
}

TEST(WorkerPool, HaltSkipsTasksThatHaveNotStarted) {
  Random random;
  for (const size_t workers : {1, 4}) {
    WorkerPool pool(workers);
    std::atomic<bool> halt = false;
    std::atomic<size_t> halting_runs = 0;
    std::atomic<size_t> later_runs = 0;
    const auto halting = [&](size_t, std::byte*) {
      halt = true;
      ++halting_runs;
    };
    const auto later = [&](size_t, std::byte*) { ++later_runs; };
    const Step steps[] = {make_step(halting, 100), make_step(later, 1), make_step(later, 100)};
    pool.run({steps, 0, &halt});
    EXPECT_GE(halting_runs, 1);
    EXPECT_LE(halting_runs, workers);
    EXPECT_EQ(later_runs, 0);
    EXPECT_TRUE(runs_a_plan(pool, random));
  }
}

TEST(WorkerPool, ParallelForVisitsEachIndexOnceEvenBeyondTheMostTasks) {
  WorkerPool pool(3);
  for (const size_t count : {size_t{0}, size_t{1}, size_t{1000}, max_plan_count + 2}) {
    std::string visits(count + 1, 0);
    char* counters = visits.data();
    pool.parallel_for(count, 0, [=](size_t index, std::byte*) { ++counters[index]; });
    EXPECT_EQ(visits.find_first_not_of(1), count);
    EXPECT_EQ(visits.back(), 0);
  }
}

TEST(WorkerPool, ParallelForRethrowsAndStops) {
  Random random;
  WorkerPool pool(4);
  std::atomic<size_t> calls = 0;
  const auto always_fail = [&](size_t, std::byte*) {
    ++calls;
    fail(ErrorCode::Io, "the disk is gone");
  };
  EXPECT_THAT([&] { pool.parallel_for(1000, 0, always_fail); },
              fails_with(ErrorCode::Io, "the disk is gone"));
  EXPECT_LE(calls, pool.workers());
  EXPECT_TRUE(runs_a_plan(pool, random));
}

TEST(WorkerPool, CallersOnSeveralThreadsTakeTurns) {
  WorkerPool pool(3);
  std::vector<std::jthread> callers;
  for (uint32_t seed = 1; seed <= 4; ++seed) {
    callers.emplace_back([&pool, seed] {
      Random random(seed);
      for (int plan = 0; plan < 15; ++plan) {
        pool.reserve_scratch(random.below(100000));
        EXPECT_TRUE(runs_a_plan(pool, random));
      }
    });
  }
}

#if defined(__SSE2__) || defined(__ARM_FP)
bool flushes_denormals() {
  volatile float value = std::numeric_limits<float>::min();
  value = value / 2;
  return value == 0;
}

TEST(WorkerPool, FlushesDenormalsOnEveryWorkerAndRestoresTheCallersMode) {
  WorkerPool pool(3);
  std::atomic<size_t> flushing = 0;
  const auto count = [&](size_t, std::byte*) { flushing += flushes_denormals() ? 1 : 0; };
  ASSERT_FALSE(flushes_denormals());
  on_every_worker(pool, 0, count);
  EXPECT_EQ(flushing, pool.workers());
  EXPECT_FALSE(flushes_denormals());

  const FlushDenormals callers_choice;
  on_every_worker(pool, 0, count);
  EXPECT_TRUE(flushes_denormals());
}
#endif

TEST(WorkerPool, RefusesTooFewOrTooManyWorkers) {
  EXPECT_THAT([] { WorkerPool pool(0); },
              fails_with(ErrorCode::InvalidArgument, "is 0; it must be from 1 to 1024"));
  EXPECT_THAT([] { WorkerPool pool(1025); }, fails_with(ErrorCode::InvalidArgument, "is 1025"));
  EXPECT_THROW(WorkerPool(layout_of({2, 0})), Error);
  EXPECT_THAT([] { WorkerPool pool({{{2}, {2}}, 3}); },
              fails_with(ErrorCode::InvalidArgument, "3 threads cannot be 4 workers in 2 groups"));
}

}  // namespace
}  // namespace idaten::platform
