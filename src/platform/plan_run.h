// How workers share out the tasks of a plan, and know when a step is over.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "platform/signal.h"
#include "platform/step.h"

namespace idaten::platform {

struct Seat {
  size_t group;
  size_t rank;  // Within the group.
};

// A step is over when its tasks are finished, not when all workers have arrived: a worker that is
// late, descheduled or absent holds up nobody, because the others take its tasks.
class PlanRun {
 public:
  explicit PlanRun(std::span<const size_t> group_sizes);

  // No worker may be inside work().
  void start(const Plan& plan);
  // Takes part in every step of the seat's group, and returns when the last is over.
  void work(Seat seat, std::byte* scratch);
  void wait_for_all_groups();

 private:
  struct alignas(64) Counter {
    std::atomic<uint64_t> value = 0;
  };

  struct Group {
    // Step i is over when this reaches (i + 1) << 32. Each task adds one, and task 0 also adds the
    // rest of the way from the group's previous step, so nothing is reset between steps.
    Counter progress;
    // For each worker, how many tasks of its home range are taken from either end, and in which
    // step; the step makes the counts of earlier ones read as zero.
    std::vector<Counter> claims;
    Signal advanced;
  };

  struct Visit {
    size_t step;
    size_t previous_end;  // One past the group's previous step.
    Seat seat;
    std::byte* scratch;
  };

  bool is_over(size_t step) const;
  void wait_for(size_t step);
  void take_part(const Visit& visit);
  void drain(const Visit& visit, size_t owner);

  Plan plan_;
  std::vector<Group> groups_;
};

}  // namespace idaten::platform
