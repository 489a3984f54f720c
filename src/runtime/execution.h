// One caller's use of a program: its shapes, its workspace and its bound buffers.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "platform/worker_pool.h"
#include "runtime/program.h"
#include "runtime/report.h"
#include "runtime/workspace.h"

namespace idaten::runtime {

class Segment;

// The program and the pool must outlive it.
//
// A node whose result's shape depends on data, and an If or a Loop, cuts the plan into segments.
// Reshaping plans the first. Invoking plans each later one when it gets there, unless the plan from
// the last time still fits.
class Execution {
 public:
  Execution(const Program& program, platform::WorkerPool& pool,
            std::shared_ptr<Workspace> workspace = std::make_shared<Workspace>());
  ~Execution();

  // Makes the steps and plans the workspace, which only ever grows; never repacks. Repeating the
  // current shapes is free. Otherwise inputs and outputs must be bound again.
  void reshape(const std::vector<Shape>& input_shapes);
  // False for an output that comes after a cut. It cannot be bound, and is read with output().
  bool has_output_shape(size_t index) const;
  const Shape& output_shape(size_t index) const;

  // Buffers are row-major, of exactly their shape's size, and need only their element's alignment.
  void bind_input(size_t index, const void* data);
  // An output that is not bound, or is bound to null, goes to memory of the execution's own.
  void bind_output(size_t index, void* data);
  // What the entries of a page table refer to: Program::page_bytes() each, initially zero.
  void bind_pages(std::span<std::byte* const> pages) { state_.pages = pages; }

  // With no cuts and every output bound, it allocates nothing. Throws InvalidArgument for a bad
  // index, and Cancelled if another thread or a signal handler sets `cancel` meanwhile.
  void invoke(std::atomic<bool>* cancel = nullptr);
  // After an invoke, until the next invoke or reshape.
  ir::TensorView output(size_t index) const;

  // Makes invoke time each step.
  void set_profiling(bool on) { profiling_ = on; }
  // Of the segments that are planned and, if profiling, of the subgraphs that the last invoke ran.
  std::vector<StepReport> step_reports() const;
  std::vector<MemoryReport> memory_reports() const;
  size_t workspace_bytes() const { return workspace_->bytes(); }

 private:
  friend class Segment;

  Segment& first_segment() const;
  void run_segments(std::atomic<bool>& halt, double origin);
  std::vector<ir::TensorView> run_subgraph(const ir::Graph& subgraph,
                                           std::span<const ir::TensorView> inputs, double origin);

  const Program& program_;
  platform::WorkerPool& pool_;
  std::shared_ptr<Workspace> workspace_;
  lowering::RunState state_;
  std::vector<Shape> input_shapes_;
  std::vector<lowering::Fact> facts_;
  std::vector<std::byte*> homes_;  // Where each input, and each value that outlives a segment, is.
  std::vector<void*> bound_outputs_;
  std::vector<std::unique_ptr<Segment>> segments_;
  std::map<const ir::Graph*, std::unique_ptr<Execution>> subexecutions_;
  bool profiling_ = false;
  std::vector<StepReport> profile_;
};

}  // namespace idaten::runtime
