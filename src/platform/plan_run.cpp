#include "platform/plan_run.h"

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "base/stopwatch.h"

namespace idaten::platform {
namespace {

constexpr int field_bits = std::bit_width(max_plan_count);
constexpr uint64_t one_from_front = 1;
constexpr uint64_t one_from_back = uint64_t{1} << field_bits;

bool is_set(const std::atomic<bool>* flag) {
  return flag != nullptr && flag->load(std::memory_order_relaxed);
}

struct TaskRange {
  size_t first = 0;
  size_t count = 0;
};

// Takes tasks from a home range. The owner works from the front and thieves from the back, so the
// owner's streams of memory stay unbroken. The owner takes half of what is left at once, because
// an atomic operation waits for the stores before it, and the streams run dry meanwhile.
TaskRange claim(std::atomic<uint64_t>& claims, size_t step, TaskRange home, bool owner) {
  const uint64_t untouched = uint64_t{step} << (2 * field_bits);
  uint64_t seen = claims.load(std::memory_order_relaxed);
  while (seen >> (2 * field_bits) <= step) {
    const uint64_t current = std::max(seen, untouched);
    const size_t front = current & max_plan_count;
    const size_t left = home.count - front - (current >> field_bits & max_plan_count);
    if (left == 0) {
      break;
    }
    const size_t count = owner ? divide_up(left, 2) : 1;
    if (claims.compare_exchange_weak(seen,
                                     current + count * (owner ? one_from_front : one_from_back),
                                     std::memory_order_relaxed)) {
      return {home.first + front + (owner ? 0 : left - count), count};
    }
  }
  return {};
}

}  // namespace

PlanRun::PlanRun(std::span<const size_t> group_sizes) : groups_(group_sizes.size()) {
  for (size_t group = 0; group < groups_.size(); ++group) {
    groups_[group].claims = std::vector<Counter>(group_sizes[group]);
  }
}

void PlanRun::start(const Plan& plan) {
  plan_ = plan;
  for (Group& group : groups_) {
    group.progress.value.store(0, std::memory_order_relaxed);
    for (Counter& claims : group.claims) {
      claims.value.store(0, std::memory_order_relaxed);
    }
  }
}

void PlanRun::work(Seat seat, std::byte* scratch) {
  size_t previous_end = 0;
  for (size_t index = 0; index < plan_.steps.size(); ++index) {
    const Step& step = plan_.steps[index];
    if (step.group != seat.group) {
      continue;
    }
    for (const size_t earlier : step.waits) {
      wait_for(earlier);
    }
    // Runs of tiny steps stay on the first worker, with their data in its cache.
    const bool left_to_first =
        step.tasks == 1 && seat.rank != 0 && spin_until([&] { return is_over(index); });
    if (!left_to_first) {
      take_part({index, previous_end, seat, scratch});
      wait_for(index);
    }
    previous_end = index + 1;
    if (!plan_.finish_times.empty() && seat.group == 0 && seat.rank == 0) {
      plan_.finish_times[index] = steady_seconds();
    }
  }
}

void PlanRun::wait_for_all_groups() {
  for (size_t index = 0; index < plan_.steps.size() && groups_.size() > 1; ++index) {
    wait_for(index);
  }
}

bool PlanRun::is_over(size_t step) const {
  return groups_[plan_.steps[step].group].progress.value >> 32 > step;
}

void PlanRun::wait_for(size_t step) {
  groups_[plan_.steps[step].group].advanced.wait_until([&] { return is_over(step); });
}

void PlanRun::take_part(const Visit& visit) {
  const size_t workers = groups_[visit.seat.group].claims.size();
  drain(visit, visit.seat.rank);
  for (size_t offset = 1; offset < workers && !is_over(visit.step); ++offset) {
    drain(visit, (visit.seat.rank + offset) % workers);
  }
}

void PlanRun::drain(const Visit& visit, size_t owner) {
  const Step& step = plan_.steps[visit.step];
  Group& group = groups_[step.group];
  const size_t first = divide_up(owner * step.tasks, group.claims.size());
  const TaskRange home = {first, divide_up((owner + 1) * step.tasks, group.claims.size()) - first};
  uint64_t progress = 0;
  while (home.count != 0) {
    const TaskRange taken =
        claim(group.claims[owner].value, visit.step, home, owner == visit.seat.rank);
    if (taken.count == 0) {
      break;
    }
    for (size_t task = taken.first; task < taken.first + taken.count; ++task) {
      if (!is_set(plan_.halt) && !is_set(plan_.cancel)) {
        step.run(step.arguments, task, visit.scratch);
      }
    }
    progress += taken.count;
    if (taken.first == 0) {
      progress += (uint64_t{visit.step + 1 - visit.previous_end} << 32) - step.tasks;
    }
  }
  if (progress == 0) {
    return;
  }
  const uint64_t reached = group.progress.value += progress;
  if (reached >> 32 > visit.step) {
    group.advanced.notify();
  }
}

}  // namespace idaten::platform
