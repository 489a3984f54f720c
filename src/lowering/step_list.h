// The steps of some nodes for one set of shapes, and the buffers that they use.
#pragma once

#include <atomic>
#include <deque>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "ir/graph.h"
#include "ir/layout.h"
#include "lowering/step_order.h"
#include "platform/worker_pool.h"

namespace idaten::lowering {

// Steps are made before memory is planned or bound, so they find an address through its slot.
struct Slot {
  std::byte* address = nullptr;
  size_t planned_bytes = 0;             // Zero for memory that is not the workspace's.
  size_t bound_bytes = 0;               // Of memory that is the caller's, or outlives the segment.
  size_t group = platform::all_groups;  // Whose arena it is in.
  bool is_shared = false;               // Whether another group uses it.
  size_t first_step = platform::max_plan_count;
  size_t last_step = 0;
  size_t last_node = 0;  // That reads any value in it.
};

// Addresses are valid only inside a step, and aligned only for the element.
struct Tensor {
  Slot* slot = nullptr;  // Null for an absent input.
  ptrdiff_t offset = 0;  // In bytes.
  ir::Strides strides{};

  template <typename T = float>
  T* data() const {
    return slot == nullptr ? nullptr : reinterpret_cast<T*>(slot->address + offset);
  }
  // An entry of the first axis.
  template <typename T = float>
  T* row(size_t index) const {
    return data<T>() + static_cast<ptrdiff_t>(index) * strides[0];
  }
};

// What steps share while they run.
struct RunState {
  ir::ByPageKind<std::vector<std::span<std::byte* const>>> pages;  // Each shard's part of them.
  const std::atomic<bool>* cancel = nullptr;
  std::atomic<bool> halt = false;
  std::atomic<const char*> fault = nullptr;

  // Steps cannot throw: this skips the rest of the plan, and invoke throws afterwards.
  void fail(const char* message) {
    fault = message;
    halt = true;
  }
};

// For the profile.
struct StepLabel {
  std::string kernel;
  double flops = 0;         // Of the operator's definition, whatever the algorithm saves.
  size_t weight_bytes = 0;  // Of the matrices that it reads through.
  // Set by the list.
  size_t node = 0;
  size_t remote_bytes = 0;  // Of the buffers that it uses and that are not its group's.
};

class StepList {
 public:
  StepList(const platform::WorkerPool& pool, Sync sync, RunState& state)
      : pool_(pool), state_(state), order_(pool.groups().size(), sync) {}

  // The steps and the temporaries that are added from now on belong to this shard's group.
  void move_to(ir::Shard shard);
  // Every step that is added later starts after every step so far is over.
  void meet() { order_.meet(); }

  // Of the current group.
  size_t workers() const;
  RunState& state() const { return state_; }

  // `used` lists every tensor that body(task, scratch) reads or writes. The body neither throws nor
  // allocates. Its scratch is as platform::Plan describes. No tasks make no step.
  template <typename Body>
  void add(StepLabel label, std::span<const Tensor> used, size_t tasks, size_t scratch_bytes,
           Body body) {
    if (tasks != 0) {
      const auto stored = std::make_shared<Body>(std::move(body));
      bodies_.push_back(stored);
      append(std::move(label), platform::make_step(*stored, tasks), used, scratch_bytes);
    }
  }

  // Calls body(first_row, rows) over all rows, in tasks big enough to be worth sharing out.
  // `granule` rows always stay together. A body may take its scratch as a third argument.
  template <typename Body>
  void add_by_rows(StepLabel label, std::span<const Tensor> used, size_t rows, size_t row_elements,
                   const Body& body, size_t granule = 1, size_t scratch_bytes = 0) {
    const size_t task_rows = rows_per_task(rows, row_elements, granule);
    add(std::move(label), used, (rows + task_rows - 1) / task_rows, scratch_bytes,
        [=](size_t task, [[maybe_unused]] std::byte* scratch) {
          const size_t first = task * task_rows;
          if constexpr (std::is_invocable_v<Body, size_t, size_t>) {
            body(first, std::min(task_rows, rows - first));
          } else {
            body(first, std::min(task_rows, rows - first), scratch);
          }
        });
  }

  // Room in the workspace, aligned to a cache line, from the first step that uses it to the last.
  Tensor temporary(size_t bytes) {
    return {&slots_.emplace_back(Slot{.planned_bytes = bytes, .group = group_})};
  }
  // Memory of the program's, and memory whose address is set for each run.
  Slot& outside(const void* address);
  Slot& bindable(size_t bytes) { return slots_.emplace_back(Slot{.bound_bytes = bytes}); }

  // The steps added from now on belong to this node.
  void start_node(size_t node) { node_ = node; }
  size_t node() const { return node_; }

  std::span<const platform::Step> steps() const { return steps_; }
  std::span<const StepLabel> labels() const { return labels_; }
  size_t scratch_bytes() const { return scratch_bytes_; }
  std::deque<Slot>& slots() { return slots_; }
  StepRange life_of(const Slot& slot) const {
    return order_.life_of(slot.group, slot.first_step, slot.last_step, slot.is_shared);
  }

 private:
  static size_t rows_per_task(size_t rows, size_t row_elements, size_t granule);
  void append(StepLabel label, platform::Step step, std::span<const Tensor> used,
              size_t scratch_bytes);

  const platform::WorkerPool& pool_;
  RunState& state_;
  StepOrder order_;
  size_t group_ = 0;
  size_t node_ = 0;
  std::deque<Slot> slots_;
  std::vector<platform::Step> steps_;
  std::vector<StepLabel> labels_;
  std::vector<std::shared_ptr<const void>> bodies_;
  size_t scratch_bytes_ = 0;
};

}  // namespace idaten::lowering
