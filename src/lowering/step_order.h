// Which steps of a plan are sure to be over before which.
//
// A group runs its own steps in order and knows nothing of the other groups' until they meet. A
// step of all groups has a meeting on either side.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "platform/step.h"

namespace idaten::lowering {

enum class Sync {
  AtGathers,
  Lockstep,  // The groups also meet after every operator, which shows what running apart gains.
};

// A run of one group's steps, which are numbered from 0.
struct StepRange {
  size_t first;
  size_t last;
};

class StepOrder {
 public:
  StepOrder(size_t groups, Sync sync) : sync_(sync), lanes_(groups + 1) {}

  // Every step that is added later starts after every step so far is over.
  void meet();
  // Adds a step of a node to a group, or to all_groups, and returns its Step::waits.
  std::vector<size_t> add(size_t group, size_t node);

  // The steps of a group during which a buffer must be left alone, if the group writes it in the
  // plan's step `first` and its last use is in step `last`. A use by another group may go on until
  // the groups next meet.
  StepRange life_of(size_t group, size_t first, size_t last, bool is_shared) const;

 private:
  struct Lane {
    std::vector<size_t> steps;
    size_t node = 0;  // Of the last of them.
  };

  size_t lane_of(size_t group) const {
    return group == platform::all_groups ? lanes_.size() - 1 : group;
  }
  bool has_run_since_meeting(const Lane& lane) const;

  Sync sync_;
  std::vector<Lane> lanes_;  // One for each group, then one for the steps of all groups.
  size_t steps_ = 0;
  std::vector<size_t> meetings_ = {0};  // How many steps came before each.
  // For the last meeting, the last step of each lane that had run since the one before.
  std::vector<size_t> frontier_;
};

}  // namespace idaten::lowering
