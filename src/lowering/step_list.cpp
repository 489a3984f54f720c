#include "lowering/step_list.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace idaten::lowering {

StepList::StepList(std::vector<ir::TensorType> types, size_t workers, RunState& state)
    : types_(std::move(types)), workers_(workers), state_(state), tensors_(types_.size()) {}

Tensor StepList::operator[](ir::ValueId id) {
  if (id == ir::absent) {
    return {};
  }
  if (!is_placed(id)) {
    place_outside(id).planned_bytes =
        checked_multiply(shape(id).elements(), size_of(types_[id].dtype));
  }
  return tensors_[id];
}

Slot& StepList::place_outside(ir::ValueId id) {
  tensors_[id] = {&slots_.emplace_back(), 0, shape(id).elements(1)};
  return slots_.back();
}

Tensor StepList::temporary(size_t bytes) {
  return {&slots_.emplace_back(Slot{.planned_bytes = bytes})};
}

size_t StepList::rows_per_task(const Shape& shape, size_t granule) {
  // About two microseconds of work, several times the cost of handing a task to another core.
  constexpr size_t task_elements = 8192;
  return round_up(divide_up(task_elements, shape.elements(1)), granule);
}

void StepList::append(platform::Step step, std::span<const Tensor> used, size_t scratch_bytes) {
  if (step.tasks > platform::max_plan_count || steps_.size() == platform::max_plan_count) {
    fail(ErrorCode::InvalidArgument, "the plan needs more than {} steps, or tasks in one step",
         platform::max_plan_count);
  }
  for (const Tensor& tensor : used) {
    if (tensor.slot != nullptr) {
      tensor.slot->first_step = std::min(tensor.slot->first_step, steps_.size());
      tensor.slot->last_step = steps_.size();
    }
  }
  scratch_bytes_ = std::max(scratch_bytes_, scratch_bytes);
  steps_.push_back(std::move(step));
}

}  // namespace idaten::lowering
