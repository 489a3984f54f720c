#include "lowering/step_list.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "lowering/groups.h"

namespace idaten::lowering {

void StepList::move_to(ir::Shard shard) {
  group_ = group_of(shard, pool_);
}

size_t StepList::workers() const {
  return group_ == platform::all_groups ? pool_.workers() : pool_.groups()[group_].workers;
}

Slot& StepList::outside(const void* address) {
  return slots_.emplace_back(Slot{static_cast<std::byte*>(const_cast<void*>(address))});
}

size_t StepList::rows_per_task(size_t rows, size_t row_elements, size_t granule) {
  // About two microseconds of work, several times the cost of handing a task to another core.
  constexpr size_t task_elements = 8192;
  const size_t worthwhile = divide_up(task_elements, std::max<size_t>(row_elements, 1));
  return round_up(std::max(worthwhile, divide_up(rows, platform::max_plan_count)), granule);
}

void StepList::append(StepLabel label, platform::Step step, std::span<const Tensor> used,
                      size_t scratch_bytes) {
  if (step.tasks > platform::max_plan_count || steps_.size() == platform::max_plan_count) {
    fail(ErrorCode::InvalidArgument, "the plan needs more than {} steps, or tasks in one step",
         platform::max_plan_count);
  }
  for (const Tensor& tensor : used) {
    Slot* slot = tensor.slot;
    if (slot == nullptr ||
        (slot->first_step <= steps_.size() && slot->last_step == steps_.size())) {
      continue;
    }
    slot->first_step = std::min(slot->first_step, steps_.size());
    slot->last_step = steps_.size();
    slot->is_shared |= slot->group != group_;
    if (pool_.groups().size() > 1 && (slot->group != group_ || group_ == platform::all_groups)) {
      label.remote_bytes += slot->planned_bytes + slot->bound_bytes;
    }
  }
  scratch_bytes_ = std::max(scratch_bytes_, scratch_bytes);
  step.group = group_;
  step.waits = order_.add(group_, node_);
  label.node = node_;
  labels_.push_back(std::move(label));
  steps_.push_back(std::move(step));
}

}  // namespace idaten::lowering
