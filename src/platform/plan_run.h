// How workers share out the tasks of a plan, and know when a step is over.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ranges>
#include <span>
#include <vector>

#include "platform/signal.h"
#include "platform/step.h"
#include "platform/worker_layout.h"

namespace idaten::platform {

// A thread's place among the workers.
struct Seat {
  size_t group;
  size_t rank;        // Within the group.
  size_t groups = 1;  // How many it serves, from `group` on.
};

struct TaskRange {
  size_t first = 0;
  size_t count = 0;
};

// A step is over when its tasks are finished, not when all workers have arrived: a worker that is
// late, descheduled or absent holds up nobody, because the others of its group take its tasks. A
// worker that waits for another group on its own node takes that group's too.
class PlanRun {
 public:
  explicit PlanRun(std::span<const WorkerGroup> groups);

  // No worker may be inside work().
  void start(const Plan& plan);
  // Takes part in every step of the seat's groups, and returns when the last is over.
  void work(Seat seat, std::byte* scratch);
  // For a thread that has returned from work(). The plan's times are complete afterwards.
  void wait_for_all_groups();

 private:
  using GroupRange = std::ranges::iota_view<size_t, size_t>;

  struct alignas(cache_distance) Counter {
    std::atomic<uint64_t> value = 0;
  };

  struct Group {
    // Step i is over when this reaches (i + 1) << 32. Each task adds one, and task 0 also adds the
    // rest of the way from the group's previous step, so nothing is reset between steps.
    Counter progress;
    Signal advanced;
    // One past the latest awaited step that is over. Other groups poll only this: reading
    // `progress` would pull its line to another node between any two additions.
    Counter published;
    Signal announced;
    // For each worker, how many tasks of its home range are taken from either end, and in which
    // step; the step makes the counts of earlier ones read as zero.
    std::vector<Counter> claims;
    std::optional<unsigned> node;
    size_t first_worker = 0;
    size_t end = 0;  // What `published` reaches in this plan.
  };

  // One worker's passage through one step, for one group.
  struct Visit {
    size_t step;
    size_t previous_end;  // One past the group's previous step.
    size_t group;
    size_t rank;
    TaskRange share;
    std::byte* scratch;
  };

  void find_awaited_steps();
  // Those from `begin` to `end` that take part in the step.
  GroupRange groups_of(size_t step, size_t begin, size_t end) const;
  TaskRange share_of(size_t step, size_t group) const;
  bool is_over(const Visit& visit) const;
  void pass(const Visit& visit);
  void wait_for_other_groups(const Visit& visit);
  // Takes tasks of the step that another group is at, unless that is past `last`. Returns whether
  // there were any.
  bool help(size_t other, size_t last, std::byte* scratch);
  // Runs what it can get of the owner's home range, and returns how many tasks that was.
  size_t drain(const Visit& visit, size_t owner, size_t stolen);
  void publish(const Visit& visit);

  Signal timed_;
  std::atomic<size_t> untimed_groups_ = 0;
  Plan plan_;
  std::vector<Group> groups_;
  size_t workers_ = 0;
  // By step: it is in some `waits`, or is the last of its group. Empty if there is one group.
  std::vector<bool> awaited_;
};

}  // namespace idaten::platform
