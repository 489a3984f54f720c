// A random plan whose tasks record that they ran, and whether all that they depend on had.
#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <deque>
#include <numeric>
#include <thread>
#include <vector>

#include "platform/worker_pool.h"
#include "support/latch.h"
#include "support/random.h"

namespace idaten::platform {

// Longer than workers spin before they sleep. No assertion depends on it.
inline constexpr std::chrono::milliseconds long_pause(3);

// Unbound groups, with a thread for each worker.
inline WorkerLayout layout_of(const std::vector<size_t>& sizes) {
  WorkerLayout layout = {{}, std::reduce(sizes.begin(), sizes.end())};
  for (const size_t workers : sizes) {
    layout.groups.push_back({workers});
  }
  return layout;
}

// The records are not atomic, so ThreadSanitizer also sees an order that only held by luck.
class RecordedPlan {
 public:
  RecordedPlan(testing::Random& random, size_t steps, std::span<const WorkerGroup> groups) {
    using namespace std::chrono_literals;
    std::vector<size_t> group_of_worker;
    for (size_t group = 0; group < groups.size(); ++group) {
      group_of_worker.insert(group_of_worker.end(), groups[group].workers, group);
    }
    std::vector<Tasks> before_next(groups.size());
    for (size_t index = 0; index < steps; ++index) {
      Record& record = records_.emplace_back();
      record.tasks.resize(
          random.pick<size_t>({1, 1, 2, 3, 16, 17, 41, group_of_worker.size() + 1}));
      Step step = make_step(record, record.tasks.size());
      step.group = random.one_in(3) ? all_groups : random.below(groups.size());
      Tasks awaited;
      while (index > 0 && random.one_in(3)) {
        append(awaited, records_[step.waits.emplace_back(random.below(index))].over_with_it);
      }

      std::vector<Tasks> shares(groups.size());
      for (size_t number = 0; number < step.tasks; ++number) {
        Task& task = record.tasks[number];
        task.delay = random.one_in(500) ? long_pause : random.one_in(30) ? 20us : 0us;
        task.group = step.group != all_groups
                         ? step.group
                         : group_of_worker[number * group_of_worker.size() / step.tasks];
        shares[task.group].push_back(&task);
      }
      record.earlier.resize(groups.size());
      for (size_t group = 0; group < groups.size(); ++group) {
        if (step.group == all_groups || step.group == group) {
          append(before_next[group], awaited);
          record.earlier[group] = before_next[group];
          // An empty share hands on what it had to wait for.
          if (!shares[group].empty()) {
            before_next[group] = shares[group];
          }
          append(record.over_with_it, before_next[group]);
        }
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
    size_t group = 0;
    int runs = 0;
    bool early = false;
  };
  using Tasks = std::vector<const Task*>;

  struct Record {
    mutable std::vector<Task> tasks;
    std::vector<Tasks> earlier;  // By group.
    Tasks over_with_it;

    void operator()(size_t index, std::byte* /*scratch*/) const {
      Task& task = tasks.at(index);
      for (const Task* needed : earlier[task.group]) {
        task.early = task.early || needed->runs == 0;
      }
      std::this_thread::sleep_for(task.delay);
      ++task.runs;
    }
  };

  static void append(Tasks& tasks, const Tasks& more) {
    tasks.insert(tasks.end(), more.begin(), more.end());
  }

  std::deque<Record> records_;
  std::vector<Step> steps_;
};

inline ::testing::AssertionResult runs_a_plan(WorkerPool& pool, testing::Random& random,
                                              size_t most_steps = 20) {
  const RecordedPlan recorded(random, random.between(1, most_steps), pool.groups());
  pool.run(recorded.plan());
  return recorded.ran_once_in_order();
}

// No task ends before all have started, so each is on a worker of its own, and in the order of
// their groups.
template <typename Body>
void on_every_worker(WorkerPool& pool, size_t scratch_bytes, const Body& body) {
  testing::Latch started(pool.workers());
  const auto task_body = [&](size_t task, std::byte* scratch) {
    body(task, scratch);
    started.arrive_and_wait();
  };
  Step step = make_step(task_body, pool.workers());
  step.group = all_groups;
  pool.run({{&step, 1}, scratch_bytes});
}

}  // namespace idaten::platform
