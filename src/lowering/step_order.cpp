#include "lowering/step_order.h"

#include <algorithm>

namespace idaten::lowering {

bool StepOrder::has_run_since_meeting(const Lane& lane) const {
  return !lane.steps.empty() && lane.steps.back() >= meetings_.back();
}

void StepOrder::meet() {
  if (meetings_.back() == steps_) {
    return;
  }
  // What came before the previous meeting is over once any of these is.
  frontier_.clear();
  for (const Lane& lane : lanes_) {
    if (has_run_since_meeting(lane)) {
      frontier_.push_back(lane.steps.back());
    }
  }
  meetings_.push_back(steps_);
}

std::vector<size_t> StepOrder::add(size_t group, size_t node) {
  const bool is_of_all = group == platform::all_groups;
  Lane& lane = lanes_[lane_of(group)];
  if (is_of_all || (sync_ == Sync::Lockstep && has_run_since_meeting(lane) && lane.node != node)) {
    meet();
  }
  std::vector<size_t> waits;
  if (!has_run_since_meeting(lane)) {
    waits = frontier_;
    if (!is_of_all && !lane.steps.empty()) {
      std::erase(waits, lane.steps.back());
    }
  }
  lane.steps.push_back(steps_++);
  lane.node = node;
  if (is_of_all) {
    meet();
  }
  return waits;
}

StepRange StepOrder::life_of(size_t group, size_t first, size_t last, bool is_shared) const {
  const std::vector<size_t>& steps = lanes_[lane_of(group)].steps;
  const auto count_before = [&](size_t step) -> size_t {
    return std::ranges::lower_bound(steps, step) - steps.begin();
  };
  const auto meeting = std::ranges::upper_bound(meetings_, last);
  const size_t end = !is_shared ? last + 1 : meeting == meetings_.end() ? steps_ : *meeting;
  return {count_before(first), count_before(end) - 1};
}

}  // namespace idaten::lowering
