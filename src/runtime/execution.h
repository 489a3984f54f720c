// One caller's use of a program: its shapes, its workspace and its bound buffers.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "lowering/step_list.h"
#include "platform/memory.h"
#include "platform/worker_pool.h"
#include "runtime/program.h"

namespace idaten::runtime {

// The program and the pool must outlive it.
class Execution {
 public:
  Execution(const Program& program, platform::WorkerPool& pool) : program_(program), pool_(pool) {}

  // Makes the steps and plans the workspace, which only ever grows; never repacks. Repeating the
  // current shapes is free. Otherwise inputs and outputs must be bound again.
  void reshape(const std::vector<Shape>& input_shapes);
  const Shape& output_shape(size_t index) const;

  // Buffers are dense, of exactly their shape's size, and need only their element's alignment.
  void bind_input(size_t index, const void* data);
  void bind_output(size_t index, void* data);
  // What the entries of a page table refer to: Program::page_bytes() each, initially zero.
  void bind_pages(std::span<std::byte* const> pages) { state_.pages = pages; }

  // Allocates nothing. Throws InvalidArgument for a bad index, and Cancelled if another thread or
  // a signal handler sets `cancel` meanwhile.
  void invoke(std::atomic<bool>* cancel = nullptr);

  size_t steps() const { return current().steps().size(); }
  size_t workspace_bytes() const { return workspace_.size(); }

 private:
  lowering::StepList& current() const;
  void plan_workspace(lowering::StepList& steps);
  void bind(ir::ValueId id, void* data);

  const Program& program_;
  platform::WorkerPool& pool_;
  lowering::RunState state_;
  std::vector<Shape> input_shapes_;
  std::unique_ptr<lowering::StepList> steps_;
  platform::Buffer workspace_;
};

}  // namespace idaten::runtime
