// The steps of a program for one set of shapes, and the buffers they use.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "ir/tensor_view.h"
#include "platform/step.h"

namespace idaten::lowering {

// Steps are made before memory is planned or bound, so they find an address through its slot.
struct Slot {
  std::byte* address = nullptr;
  size_t planned_bytes = 0;  // Zero for memory that is not the workspace's.
  size_t first_step = platform::max_plan_count;
  size_t last_step = 0;
};

struct Tensor {
  Slot* slot = nullptr;   // Null for an absent input.
  size_t offset = 0;      // In bytes.
  size_t row_stride = 0;  // In elements.

  template <typename T = float>
  T* row(size_t index) const {
    return slot == nullptr ? nullptr
                           : reinterpret_cast<T*>(slot->address + offset) + index * row_stride;
  }
  ir::TensorView view(const ir::TensorType& type) const {
    return {type, row<std::byte>(0), row_stride};
  }
};

// What steps share while they run.
struct RunState {
  std::span<std::byte* const> pages;
  std::atomic<bool>* halt = nullptr;
  std::atomic<const char*> fault = nullptr;

  // Steps cannot throw: this skips the rest of the plan, and invoke throws afterwards.
  void fail(const char* message) {
    fault = message;
    *halt = true;
  }
};

class StepList {
 public:
  StepList(std::vector<ir::TensorType> types, size_t workers, RunState& state);

  const ir::TensorType& type(ir::ValueId id) const { return types_[id]; }
  const Shape& shape(ir::ValueId id) const { return types_[id].shape; }
  size_t workers() const { return workers_; }
  RunState& state() const { return state_; }

  // A value's tensor. It is given room in the workspace unless it has been placed otherwise.
  Tensor operator[](ir::ValueId id);
  bool is_placed(ir::ValueId id) const { return tensors_[id].slot != nullptr; }
  Slot& place_outside(ir::ValueId id);
  void place_as_view(ir::ValueId id, const Tensor& view) { tensors_[id] = view; }
  Tensor temporary(size_t bytes);

  // `used` lists every tensor that body(task, scratch) reads or writes. No tasks make no step.
  template <typename Body>
  void add(std::span<const Tensor> used, size_t tasks, size_t scratch_bytes, Body body) {
    if (tasks != 0) {
      const auto stored = std::make_shared<Body>(std::move(body));
      bodies_.push_back(stored);
      append(platform::make_step(*stored, tasks), used, scratch_bytes);
    }
  }

  // Calls body(first_row, rows) over all rows, in tasks big enough to be worth sharing out.
  // `granule` rows always stay together.
  template <typename Body>
  void add_by_rows(std::span<const Tensor> used, const Shape& shape, Body body,
                   size_t granule = 1) {
    const size_t rows = shape[0];
    const size_t task_rows = rows_per_task(shape, granule);
    add(used, (rows + task_rows - 1) / task_rows, 0, [=](size_t task, std::byte* /*scratch*/) {
      body(task * task_rows, std::min(task_rows, rows - task * task_rows));
    });
  }

  std::span<const platform::Step> steps() const { return steps_; }
  size_t scratch_bytes() const { return scratch_bytes_; }
  std::deque<Slot>& slots() { return slots_; }

 private:
  static size_t rows_per_task(const Shape& shape, size_t granule);
  void append(platform::Step step, std::span<const Tensor> used, size_t scratch_bytes);

  std::vector<ir::TensorType> types_;
  size_t workers_;
  RunState& state_;
  std::vector<Tensor> tensors_;
  std::deque<Slot> slots_;
  std::vector<platform::Step> steps_;
  std::vector<std::shared_ptr<const void>> bodies_;
  size_t scratch_bytes_ = 0;
};

}  // namespace idaten::lowering
