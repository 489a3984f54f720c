#include "platform/plan_run.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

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

void mark_unused(const Plan& plan, std::byte* scratch) {
  if (plan.scratch_bytes != 0) {
    *scratch = std::byte{0};
  }
}

// The tasks that fall to workers `begin` to `end`, when all are cut evenly among `workers`.
TaskRange cut(size_t tasks, size_t begin, size_t end, size_t workers) {
  const size_t first = divide_up(begin * tasks, workers);
  return {first, divide_up(end * tasks, workers) - first};
}

// Takes tasks from a home range. The owner works from the front and thieves from the back, so the
// owner's streams of memory stay unbroken. The owner takes half of what is left at once, because
// an atomic operation waits for the stores before it, and the streams run dry meanwhile.
// A thief takes one task. If the owner is absent it takes as many as it has `stolen` in this step
// already, since a large haul shows that few others are helping.
TaskRange claim(std::atomic<uint64_t>& claims, size_t step, TaskRange home, bool owner,
                size_t stolen) {
  const uint64_t untouched = uint64_t{step} << (2 * field_bits);
  uint64_t seen = claims.load(std::memory_order_relaxed);
  while (seen >> (2 * field_bits) <= step) {
    const uint64_t current = std::max(seen, untouched);
    const size_t front = current & max_plan_count;
    const size_t left = home.count - front - (current >> field_bits & max_plan_count);
    if (left == 0) {
      break;
    }
    const size_t half = divide_up(left, 2);
    const size_t count = owner ? half : std::clamp<size_t>(front == 0 ? stolen : 1, 1, half);
    if (claims.compare_exchange_weak(seen,
                                     current + count * (owner ? one_from_front : one_from_back),
                                     std::memory_order_relaxed)) {
      return {home.first + front + (owner ? 0 : left - count), count};
    }
  }
  return {};
}

}  // namespace

PlanRun::PlanRun(std::span<const WorkerGroup> groups)
    : groups_(groups.size()), awaited_(groups_.size() > 1 ? max_plan_count : 0) {
  for (size_t group = 0; group < groups_.size(); ++group) {
    groups_[group].claims = std::vector<Counter>(groups[group].workers);
    groups_[group].node = groups[group].node;
    groups_[group].first_worker = workers_;
    workers_ += groups[group].workers;
  }
}

void PlanRun::start(const Plan& plan) {
  plan_ = plan;
  for (Group& group : groups_) {
    group.progress.value.store(0, std::memory_order_relaxed);
    group.published.value.store(0, std::memory_order_relaxed);
    group.end = 0;
    for (Counter& claims : group.claims) {
      claims.value.store(0, std::memory_order_relaxed);
    }
  }
  untimed_groups_.store(plan.times.empty() ? 0 : groups_.size(), std::memory_order_relaxed);
  if (groups_.size() > 1) {
    find_awaited_steps();
  }
}

void PlanRun::find_awaited_steps() {
  std::fill_n(awaited_.begin(), plan_.steps.size(), false);
  for (size_t index = 0; index < plan_.steps.size(); ++index) {
    for (const size_t earlier : plan_.steps[index].waits) {
      awaited_[earlier] = true;
    }
    for (const size_t group : groups_of(index, 0, groups_.size())) {
      groups_[group].end = index + 1;
    }
  }
  for (const Group& group : groups_) {
    if (group.end != 0) {
      awaited_[group.end - 1] = true;
    }
  }
}

void PlanRun::work(Seat seat, std::byte* scratch) {
  std::array<size_t, max_groups> previous_ends = {};
  for (size_t step = 0; step < plan_.steps.size(); ++step) {
    for (const size_t group : groups_of(step, seat.group, seat.group + seat.groups)) {
      pass({step, std::exchange(previous_ends[group], step + 1), group, seat.rank,
            share_of(step, group), scratch});
    }
  }
  if (!plan_.times.empty() && seat.rank == 0) {
    untimed_groups_ -= seat.groups;
    timed_.notify();
  }
}

void PlanRun::wait_for_all_groups() {
  for (Group& group : groups_) {
    group.announced.wait_until([&] { return group.published.value >= group.end; });
  }
  timed_.wait_until([&] { return untimed_groups_ == 0; });
}

PlanRun::GroupRange PlanRun::groups_of(size_t step, size_t begin, size_t end) const {
  const size_t group = plan_.steps[step].group;
  if (group == all_groups) {
    return {begin, end};
  }
  return {group, group + (group >= begin && group < end ? 1 : 0)};
}

TaskRange PlanRun::share_of(size_t step, size_t group) const {
  const size_t tasks = plan_.steps[step].tasks;
  if (plan_.steps[step].group != all_groups) {
    return {0, tasks};
  }
  const size_t first = groups_[group].first_worker;
  return cut(tasks, first, first + groups_[group].claims.size(), workers_);
}

bool PlanRun::is_over(const Visit& visit) const {
  return groups_[visit.group].progress.value >> 32 > visit.step;
}

void PlanRun::pass(const Visit& visit) {
  const auto record = [&](double StepTime::* moment) {
    if (!plan_.times.empty() && visit.rank == 0) {
      plan_.times[visit.step * groups_.size() + visit.group].*moment = steady_seconds();
    }
  };
  const auto over = [&] { return is_over(visit); };
  record(&StepTime::arrived);
  wait_for_other_groups(visit);
  record(&StepTime::started);
  // Runs of tiny steps stay on the first worker, with their data in its cache.
  const bool left_to_first = visit.share.count <= 1 && visit.rank != 0 && spin_until(over);
  if (!left_to_first) {
    const size_t workers = groups_[visit.group].claims.size();
    mark_unused(plan_, visit.scratch);
    drain(visit, visit.rank, 0);
    for (size_t offset = 1, stolen = 0; offset < workers && !over(); ++offset) {
      stolen += drain(visit, (visit.rank + offset) % workers, stolen);
    }
    groups_[visit.group].advanced.wait_until(over);
  }
  record(&StepTime::finished);
}

void PlanRun::wait_for_other_groups(const Visit& visit) {
  for (const size_t earlier : plan_.steps[visit.step].waits) {
    for (const size_t other : groups_of(earlier, 0, groups_.size())) {
      if (other == visit.group) {
        continue;
      }
      Group& group = groups_[other];
      const auto is_there = [&] { return group.published.value > earlier; };
      // Each task that it gets renews its patience.
      while (group.node == groups_[visit.group].node && !is_there() &&
             spin_until([&] { return is_there() || help(other, earlier, visit.scratch); })) {
      }
      group.announced.wait_until(is_there);
    }
  }
}

bool PlanRun::help(size_t other, size_t last, std::byte* scratch) {
  Group& group = groups_[other];
  // Once task 0 is done this is the step itself, but then nobody needs the previous one's end.
  const auto previous_end = static_cast<size_t>(group.progress.value >> 32);
  size_t step = previous_end;
  while (step <= last && groups_of(step, other, other + 1).empty()) {
    ++step;
  }
  if (step > last || plan_.steps[step].group != other || plan_.steps[step].tasks == 1) {
    return false;
  }
  for (const size_t earlier : plan_.steps[step].waits) {
    for (const size_t third : groups_of(earlier, 0, groups_.size())) {
      if (groups_[third].published.value <= earlier) {
        return false;
      }
    }
  }
  const size_t no_rank = group.claims.size();
  const Visit visit = {step, previous_end, other, no_rank, share_of(step, other), scratch};
  size_t stolen = 0;
  mark_unused(plan_, scratch);
  for (size_t owner = 0; owner < group.claims.size() && !is_over(visit); ++owner) {
    stolen += drain(visit, owner, stolen);
  }
  return stolen != 0;
}

size_t PlanRun::drain(const Visit& visit, size_t owner, size_t stolen) {
  const Step& step = plan_.steps[visit.step];
  Group& group = groups_[visit.group];
  // An empty share has one task that does nothing, which takes the group past the step.
  const size_t tasks = std::max<size_t>(visit.share.count, 1);
  const TaskRange home = cut(tasks, owner, owner + 1, group.claims.size());
  size_t count = 0;
  uint64_t progress = 0;
  while (home.count != 0) {
    const TaskRange taken =
        claim(group.claims[owner].value, visit.step, home, owner == visit.rank, stolen + count);
    if (taken.count == 0) {
      break;
    }
    const size_t end = std::min(taken.first + taken.count, visit.share.count);
    for (size_t task = taken.first; task < end; ++task) {
      if (!is_set(plan_.halt) && !is_set(plan_.cancel)) {
        step.run(step.arguments, visit.share.first + task, visit.scratch);
      }
    }
    count += taken.count;
    progress += taken.count;
    if (taken.first == 0) {
      progress += (uint64_t{visit.step + 1 - visit.previous_end} << 32) - tasks;
    }
  }
  if (count != 0 && (group.progress.value.fetch_add(progress) + progress) >> 32 > visit.step) {
    publish(visit);
    group.advanced.notify();
  }
  return count;
}

void PlanRun::publish(const Visit& visit) {
  if (awaited_.empty() || !awaited_[visit.step]) {
    return;
  }
  Group& group = groups_[visit.group];
  // The group goes on meanwhile, so a later step may be published first.
  uint64_t seen = 0;
  while (seen <= visit.step && !group.published.value.compare_exchange_weak(seen, visit.step + 1)) {
  }
  group.announced.notify();
}

}  // namespace idaten::platform
