// The unit of parallel work. Operators describe steps; they never see a thread or a barrier.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace idaten::platform {

// The most steps in a plan, and the most tasks in a step.
inline constexpr size_t max_plan_count = (size_t{1} << 21) - 1;

// A step of this group has a place in every group's order. Its tasks are cut into contiguous
// shares, in proportion to the groups' workers. Each group goes on after its own share, even an
// empty one; a step that names it in `waits` waits until every group has.
inline constexpr size_t all_groups = SIZE_MAX;

struct Step {
  // Tasks run in any order, at once. `scratch` is the worker's own, and page-aligned.
  void (*run)(const void* arguments, size_t task, std::byte* scratch) noexcept;
  const void* arguments;
  size_t tasks;  // At least one.
  // A group runs its steps in order, without regard to other groups except for `waits`.
  size_t group = 0;
  std::vector<size_t> waits;  // Indices of earlier steps.
};

// The step refers to `body`, which is called as body(task, scratch) and must not throw.
template <typename Body>
Step make_step(const Body& body, size_t tasks) {
  const auto run = [](const void* arguments, size_t task, std::byte* scratch) noexcept {
    (*static_cast<const Body*>(arguments))(task, scratch);
  };
  return {run, &body, tasks};
}

// One group's passage through a step, in seconds of the steady clock.
struct StepTime {
  double arrived;
  double started;  // Its `waits` were over.
  double finished;
};

struct Plan {
  std::span<const Step> steps;
  size_t scratch_bytes = 0;  // Its first byte is zero for a worker's first task of each step.
  // Once this is set, the tasks that have not started are skipped.
  const std::atomic<bool>* halt = nullptr;
  // If not empty, each group records its own steps here, at step * groups + group.
  std::span<StepTime> times;
  const std::atomic<bool>* cancel = nullptr;  // Like `halt`, but set from outside the plan.
};

}  // namespace idaten::platform
