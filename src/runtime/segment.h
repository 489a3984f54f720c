// The plan for a run of nodes whose shapes are all known before the first of them runs.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "runtime/channel_layout.h"
#include "runtime/facts.h"
#include "runtime/report.h"
#include "runtime/workspace.h"

namespace idaten::runtime {

// The caller's buffer for an input or an output.
struct Binding {
  ChannelLayout layout;
  std::byte* data = nullptr;
};

// What the segments of one execution share.
struct Frame {
  const Program& program;
  platform::WorkerPool& pool;
  std::shared_ptr<Workspace> workspace;
  lowering::Sync sync;
  lowering::RunState state;
  std::vector<Fact> facts;
  // For each value that is an input or outlives its segment, where it is, row-major. An input in
  // another layout has a copy here if there is a cut.
  std::vector<std::byte*> homes;
  std::vector<Binding> bound_inputs;
  std::vector<Binding> bound_outputs;
  std::vector<std::byte*> outputs;  // Where each one went in the last invoke.
  // The large homes of this invoke. Small ones are kept, to spare the next their allocation.
  std::vector<std::pair<ir::ValueId, std::vector<std::byte>*>> large_homes;

  void set_home(ir::ValueId id, std::vector<std::byte>& bytes);
  // Frees the large homes that no node from this one on reads.
  void free_homes_before(size_t node);

  // Of a value that is known or has a home. The home comes first: what a later segment learnt of
  // the value is from the last invoke.
  ir::TensorView view(ir::ValueId id) const {
    return homes[id] == nullptr && facts[id].known ? facts[id].known->view()
                                                   : ir::TensorView{facts[id].type, homes[id]};
  }
};

class Segment {
 public:
  // Plans as far as it can from `begin`. `arrived` are the values that no segment makes and that
  // have just come to exist: the inputs and constants, or the results of an If or a Loop.
  Segment(Frame& frame, size_t begin, std::span<const ir::ValueId> arrived);

  size_t end() const { return end_; }
  bool gives_output(size_t index) const { return outputs_.contains(index); }

  // Given an origin on the steady clock, it times the steps.
  void run(std::optional<double> origin);
  // Frees the large outputs that were not bound, once they have been read.
  void free_outputs();
  std::vector<StepReport> step_reports() const;
  std::span<const MemoryReport> memory() const { return memory_; }

 private:
  // A value that goes to memory outside the workspace.
  struct Export {
    ir::ValueId id;
    lowering::Slot* slot;
    std::vector<std::byte> own;  // Allocated if no other memory is bound.
  };

  void place_inputs();
  void import(ir::ValueId id);
  void add_exports(ir::ValueId id, bool needs_home);
  void emit(size_t index);
  void plan_workspace();
  // Returns whether an arena is new to this segment.
  bool locate_slots();
  std::byte* bind(Export& value, std::byte* bound) const;

  Frame& frame_;
  size_t end_;
  lowering::Emission steps_;
  std::vector<std::pair<std::byte* const*, lowering::Slot*>> imports_;  // From the frame.
  std::vector<Export> homes_;
  std::map<size_t, Export> outputs_;  // By their index.
  // These three have an entry for each arena.
  std::vector<Arena> arenas_;
  std::vector<std::vector<lowering::Slot*>> planned_;
  std::vector<MemoryReport> memory_;
  std::vector<platform::StepTime> times_;
  double origin_ = 0;
};

}  // namespace idaten::runtime
