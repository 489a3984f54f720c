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
#include "runtime/segment.h"
#include "runtime/workspace.h"

namespace idaten::runtime {

using lowering::Sync;

// The program and the pool must outlive it.
//
// A node whose result's shape depends on data, and an If or a Loop, cuts the plan into segments.
// Reshaping plans the first. Invoking plans each later one when it gets there, unless the plan from
// the last time still fits.
class Execution {
 public:
  Execution(const Program& program, platform::WorkerPool& pool,
            std::shared_ptr<Workspace> workspace = std::make_shared<Workspace>(),
            Sync sync = Sync::AtGathers);
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;

  // Buffers are row-major unless these say otherwise. A change needs a reshape. An output with a
  // layout must be bound, so it cannot come after a cut.
  void set_input_layout(size_t index, const ChannelLayout& layout);
  void set_output_layout(size_t index, const ChannelLayout& layout);

  // Makes the steps and plans the workspace, which only ever grows; never repacks. Repeating the
  // current shapes is free. Otherwise inputs and outputs must be bound again.
  void reshape(const std::vector<Shape>& input_shapes);
  // False for an output that comes after a cut. It cannot be bound, and is read with output().
  bool has_output_shape(size_t index) const;
  const Shape& output_shape(size_t index) const;

  // What a buffer must hold. It needs no padding, and only its element's alignment.
  size_t input_bytes(size_t index) const;
  size_t output_bytes(size_t index) const;

  void bind_input(size_t index, const void* data);
  // An output that is not bound, or is bound to null, goes to memory of the execution's own.
  void bind_output(size_t index, void* data);
  // What the entries of a page table refer to: one of the parts of Program::page_bytes() each,
  // initially zero.
  void bind_pages(size_t part, std::span<std::byte* const> pages,
                  ir::PageKind kind = ir::PageKind::Full);

  // With no cuts and every output bound, it allocates nothing. Throws InvalidArgument for a bad
  // index, and Cancelled if another thread or a signal handler sets `cancel` meanwhile.
  void invoke(const std::atomic<bool>* cancel = nullptr);
  // Of a row-major output, after an invoke, until the next invoke or reshape.
  ir::TensorView output(size_t index) const;

  // Makes invoke time each step.
  void set_profiling(bool on) { profiling_ = on; }
  bool has_profile() const { return has_results_ && was_profiled_; }
  // Of the segments that are planned and, if profiling, of the subgraphs that the last invoke ran.
  std::vector<StepReport> step_reports() const;
  std::vector<MemoryReport> memory_reports() const;
  size_t workspace_bytes() const { return frame_.workspace->bytes(); }

 private:
  // A segment, and what was learnt at the cut before it.
  struct Stage {
    std::vector<ir::ValueId>
        learnt;  // Values that decide a shape; their elements are in the facts.
    std::vector<ir::Literal> results;  // Of an If or a Loop.
    std::unique_ptr<Segment> segment;
  };

  const Segment& first_segment() const;
  void set_layout(Binding& binding, const ChannelLayout& layout);
  void drop_plan();
  void check_bindings() const;
  void run_stages(const std::atomic<bool>* cancel, std::optional<double> origin);
  void learn_values(size_t stage, size_t cut);
  void run_control_flow(size_t stage, size_t cut, std::optional<double> origin);
  std::vector<ir::TensorView> run_subgraph(const ir::Graph& subgraph,
                                           std::span<const ir::TensorView> inputs,
                                           std::optional<double> origin);
  Stage& restart_from(size_t stage);

  Frame frame_;
  std::vector<Shape> input_shapes_;
  std::vector<Stage> stages_;
  std::map<const ir::Graph*, std::unique_ptr<Execution>> subexecutions_;
  bool has_results_ = false;
  bool profiling_ = false;
  bool was_profiled_ = false;
  std::vector<StepReport> profile_;
};

}  // namespace idaten::runtime
