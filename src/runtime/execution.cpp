#include "runtime/execution.h"

#include "base/error.h"
#include "runtime/memory_planner.h"

namespace idaten::runtime {
namespace {

ir::ValueId value_at(const std::vector<ir::ValueId>& ids, size_t index, std::string_view kind) {
  if (index >= ids.size()) {
    fail(ErrorCode::InvalidArgument, "there is no {} {}; the graph has {}", kind, index,
         ids.size());
  }
  return ids[index];
}

}  // namespace

void Execution::reshape(const std::vector<Shape>& input_shapes) {
  if (steps_ && input_shapes == input_shapes_) {
    return;
  }
  const ir::Graph& graph = program_.graph();
  auto steps = std::make_unique<lowering::StepList>(graph.infer_types(input_shapes),
                                                    pool_.workers(), state_);
  for (const auto* ids : {&graph.inputs(), &graph.outputs()}) {
    for (const ir::ValueId id : *ids) {
      steps->place_outside(id);
    }
  }
  program_.emit(*steps);
  pool_.reserve_scratch(steps->scratch_bytes());
  // The old steps point into a workspace that may be about to go.
  steps_.reset();
  plan_workspace(*steps);
  input_shapes_ = input_shapes;
  steps_ = std::move(steps);
}

void Execution::plan_workspace(lowering::StepList& steps) {
  std::vector<lowering::Slot*> slots;
  std::vector<Lifetime> lifetimes;
  for (lowering::Slot& slot : steps.slots()) {
    if (slot.planned_bytes != 0 && slot.first_step <= slot.last_step) {
      slots.push_back(&slot);
      lifetimes.push_back({slot.planned_bytes, slot.first_step, slot.last_step});
    }
  }
  const MemoryPlan plan = plan_memory(lifetimes);
  if (plan.bytes > workspace_.size()) {
    workspace_ = {};
    platform::require_memory(plan.bytes, "the workspace");
    workspace_ = platform::Buffer(plan.bytes);
  }
  for (size_t index = 0; index < slots.size(); ++index) {
    slots[index]->address = workspace_.data() + plan.offsets[index];
  }
}

lowering::StepList& Execution::current() const {
  if (!steps_) {
    fail(ErrorCode::InvalidArgument, "the execution has no shapes; reshape it first");
  }
  return *steps_;
}

const Shape& Execution::output_shape(size_t index) const {
  return current().shape(value_at(program_.graph().outputs(), index, "output"));
}

void Execution::bind(ir::ValueId id, void* data) {
  current()[id].slot->address = static_cast<std::byte*>(data);
}

void Execution::bind_input(size_t index, const void* data) {
  bind(value_at(program_.graph().inputs(), index, "input"), const_cast<void*>(data));
}

void Execution::bind_output(size_t index, void* data) {
  bind(value_at(program_.graph().outputs(), index, "output"), data);
}

void Execution::invoke(std::atomic<bool>* cancel) {
  lowering::StepList& steps = current();
  for (const auto* ids : {&program_.graph().inputs(), &program_.graph().outputs()}) {
    for (const ir::ValueId id : *ids) {
      if (steps[id].slot->address == nullptr && steps.shape(id).elements() != 0) {
        fail(ErrorCode::InvalidArgument, "an input or output of shape {} is not bound",
             steps.shape(id).to_string());
      }
    }
  }
  std::atomic<bool> own_flag = false;
  state_.halt = cancel != nullptr ? cancel : &own_flag;
  pool_.run({steps.steps(), steps.scratch_bytes(), state_.halt});
  if (const char* fault = state_.fault.exchange(nullptr)) {
    *state_.halt = false;
    fail(ErrorCode::InvalidArgument, "{}", fault);
  }
  if (*state_.halt) {
    fail(ErrorCode::Cancelled, "cancelled");
  }
}

}  // namespace idaten::runtime
