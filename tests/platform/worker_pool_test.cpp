#include "platform/worker_pool.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <deque>
#include <latch>
#include <limits>
#include <thread>

#include "platform/cpu_control.h"
#include "platform/plan_run.h"
#include "support/errors.h"
#include "support/random.h"

namespace idaten::platform {
namespace {

using testing::fails_with;
using testing::Random;
using namespace std::chrono_literals;

// Longer than workers spin before they sleep. No assertion depends on it.
constexpr auto long_pause = 3ms;

// A random plan whose tasks record that they ran, and whether all that they depend on had. The
// records are not atomic, so ThreadSanitizer also sees an order that only held by luck.
class RecordedPlan {
 public:
  RecordedPlan(Random& random, size_t steps, size_t groups) {
    std::vector<const Record*> latest(groups);
    for (size_t index = 0; index < steps; ++index) {
      Record& record = records_.emplace_back();
      record.tasks.resize(random.pick<size_t>({1, 1, 2, 3, 16, 17, 41}));
      for (Task& task : record.tasks) {
        task.delay = random.one_in(500) ? long_pause : random.one_in(30) ? 20us : 0us;
      }
      Step step = make_step(record, record.tasks.size());
      step.group = random.one_in(4) ? all_groups : random.below(groups);
      if (step.group != all_groups) {
        if (const Record* previous = std::exchange(latest[step.group], &record)) {
          record.earlier.push_back(previous);
        }
      }
      while (groups > 1 && index > 0 && random.one_in(3)) {
        record.earlier.push_back(&records_[step.waits.emplace_back(random.below(index))]);
      }
      steps_.push_back(step);
    }
  }

  Plan plan() const { return {steps_}; }

  ::testing::AssertionResult ran_once_in_order() const {
    for (size_t step = 0; step < records_.size(); ++step) {
      for (const Task& task : records_[step].tasks) {
        if (task.runs != 1 || task.early) {
          return ::testing::AssertionFailure() << "a task of step " << step << " ran " << task.runs
                                               << " times" << (task.early ? ", too early" : "");
        }
      }
    }
    return ::testing::AssertionSuccess();
  }

 private:
  struct Task {
    std::chrono::microseconds delay{};
    int runs = 0;
    bool early = false;
  };

  struct Record {
    mutable std::vector<Task> tasks;
    std::vector<const Record*> earlier;

    void operator()(size_t index, std::byte* /*scratch*/) const {
      Task& task = tasks.at(index);
      for (const Record* record : earlier) {
        for (const Task& needed : record->tasks) {
          task.early = task.early || needed.runs == 0;
        }
      }
      std::this_thread::sleep_for(task.delay);
      ++task.runs;
    }
  };

  std::deque<Record> records_;
  std::vector<Step> steps_;
};

::testing::AssertionResult runs_a_plan(WorkerPool& pool, Random& random, size_t groups = 1) {
  const RecordedPlan recorded(random, random.between(1, 20), groups);
  pool.run(recorded.plan());
  return recorded.ran_once_in_order();
}

WorkerLayout layout_of(const std::vector<WorkerGroup>& groups) {
  WorkerLayout layout = {groups, 0};
  for (const WorkerGroup& group : groups) {
    layout.threads += group.workers;
  }
  return layout;
}

// No task ends before all have started, so each is on a worker of its own.
template <typename Body>
void on_every_worker(WorkerPool& pool, size_t scratch_bytes, const Body& body) {
  std::latch started(static_cast<ptrdiff_t>(pool.workers()));
  const auto task_body = [&](size_t task, std::byte* scratch) {
    body(task, scratch);
    started.arrive_and_wait();
  };
  const Step step = make_step(task_body, pool.workers());
  pool.run({{&step, 1}, scratch_bytes});
}

TEST(WorkerPool, RunsEveryTaskOnceAndStepsInOrder) {
  Random random;
  for (size_t workers = 1; workers <= 16; ++workers) {
    WorkerPool pool(workers);
    for (int plan = 0; plan < 8; ++plan) {
      ASSERT_TRUE(runs_a_plan(pool, random)) << workers << " workers";
    }
  }
}

TEST(WorkerPool, GroupsKeepTheirOwnOrderAndHonourWaits) {
  Random random;
  for (int trial = 0; trial < 12; ++trial) {
    std::vector<WorkerGroup> groups(random.between(2, 4));
    for (WorkerGroup& group : groups) {
      group.workers = random.between(1, 4);
    }
    WorkerPool pool(layout_of(groups));
    for (int plan = 0; plan < 8; ++plan) {
      ASSERT_TRUE(runs_a_plan(pool, random, groups.size())) << "trial " << trial;
    }
  }
}

TEST(WorkerPool, AGroupRunsAheadOfAnotherThatIsStuck) {
  for (const size_t stuck_group : {0, 1}) {
    WorkerPool pool(layout_of({{2}, {2}}));
    std::latch others_done(3);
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

TEST(PlanRun, AnyOneWorkerFinishesAPlanAndLatecomersRepeatNothing) {
  Random random;
  const size_t sizes[] = {5};
  PlanRun run(sizes);
  for (size_t first = 0; first < sizes[0]; ++first) {
    const RecordedPlan recorded(random, 10, 1);
    run.start(recorded.plan());
    for (size_t offset = 0; offset < sizes[0]; ++offset) {
      run.work({0, (first + offset) % sizes[0]}, nullptr);
      ASSERT_TRUE(recorded.ran_once_in_order()) << first << " + " << offset;
    }
  }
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

TEST(WorkerPool, AForkedChildHasWorkersOfItsOwn) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer cannot start threads after a fork";
#endif
  Random random;
  auto pool = std::make_unique<WorkerPool>(3);
  ASSERT_TRUE(runs_a_plan(*pool, random));
  for (const bool child_uses_pool : {true, false}) {
    const pid_t child = fork();
    ASSERT_NE(child, -1);
    if (child == 0) {
      alarm(60);  // A hung child must not outlive the test.
      if (child_uses_pool) {
        on_every_worker(*pool, 0, [](size_t, std::byte*) {});
      }
      const bool works = !child_uses_pool || runs_a_plan(*pool, random);
      pool.reset();
      _exit(works ? 0 : 1);
    }
    int status = -1;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
    EXPECT_TRUE(runs_a_plan(*pool, random));
  }
}

#if defined(__SSE2__) || defined(__aarch64__)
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
  EXPECT_THROW(WorkerPool(layout_of({{2}, {0}})), Error);
}

}  // namespace
}  // namespace idaten::platform
