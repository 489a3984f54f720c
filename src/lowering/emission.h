// What a lowered node emits its steps with: the shapes of the values, and where each one lies.
//
// There is no layout pass. A node asks for its inputs in the layout that it needs, which costs a
// copy only if they lie otherwise, and lays its output out as suits it.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "kernels/kernel_sets.h"
#include "lowering/lines.h"

namespace idaten::lowering {

// A value's type for one set of shapes, and its elements if they are known before any step runs.
struct Fact {
  ir::TensorType type;
  std::shared_ptr<const ir::Literal> known;
  const std::byte* local = nullptr;  // A copy of those elements on their shard's node.
};

// What the graph says of a value's readers.
struct Readers {
  size_t last_node = 0;              // Past the last node for an output of the graph.
  const ir::Node* concat = nullptr;  // The first that joins it with others.
  bool take_lines = true;            // Whether all of them do, so that it needs no memory.
};

// Whether a node asks for one of its inputs with input_lines(), if that is f32.
bool takes_lines(const ir::Node& node, size_t input);

class Emission : public StepList {
 public:
  // For the nodes before `end_node` that have not been emitted elsewhere.
  Emission(const ir::Graph& graph, std::span<const Readers> readers, std::span<const Fact> facts,
           size_t end_node, const kernels::Isa& isa, const platform::WorkerPool& pool, Sync sync,
           RunState& state);

  const kernels::Isa& isa() const { return isa_; }
  // These are valid only while steps are being emitted, not in the steps.
  const ir::TensorType& type(ir::ValueId id) const { return facts_[id].type; }
  const Shape& shape(ir::ValueId id) const { return type(id).shape; }
  ir::Shard shard(ir::ValueId id) const { return graph_.value(id).shard; }
  // Never null for an input whose role is Shape, or for a constant that no node has taken.
  const ir::Literal* known(ir::ValueId id) const;

  // Each gives a null tensor for an absent input.
  Tensor input(ir::ValueId id);                              // With any strides.
  Tensor input(ir::ValueId id, const ir::AxisOrder& order);  // Dense in this order.
  Tensor dense_input(ir::ValueId id);                        // Row-major.
  // With its `inner_axes` innermost axes dense. The stride is no less than a run's length.
  Runs input_runs(ir::ValueId id, const ir::AxisOrder& order, size_t inner_axes = 1);
  // For f32. A run is one line, or all that follows the first axis.
  Lines input_lines(ir::ValueId id);

  // Dense. It takes over the memory of one of the `expendable` inputs if that has the same type
  // and layout and nothing else will read it, so the node must read each of their elements before
  // it writes the result's.
  Tensor output(ir::ValueId id, const ir::AxisOrder& order,
                std::initializer_list<ir::ValueId> expendable = {});
  Tensor dense_output(ir::ValueId id);
  // The same, but it may be a part of the Concat that will read it, which then copies nothing.
  Runs output_runs(ir::ValueId id, const ir::AxisOrder& order, size_t inner_axes = 1,
                   std::initializer_list<ir::ValueId> expendable = {});
  // Leaves the lines' stages to the readers if they all take lines, and otherwise adds a step.
  void output_lines(ir::ValueId id, StepLabel label, Lines lines);
  // Makes a value a view of memory that is in use already.
  void place(ir::ValueId id, const Tensor& view);
  bool is_placed(ir::ValueId id) const { return tensors_.contains(id); }

  // Where a part lies in a Concat's result, which is made in `order` unless it exists.
  Tensor concat_part(const ir::Node& concat, size_t input, const ir::AxisOrder& order);

  // A value that must end up in memory outside the workspace. It is made there if its node's layout
  // allows, and otherwise deliver() copies it.
  void set_destination(ir::ValueId id, const Tensor& place) { destinations_.emplace(id, place); }
  void deliver(ir::ValueId id);

 private:
  bool can_overwrite(ir::ValueId input, ir::ValueId output, const ir::AxisOrder& order) const;

  const ir::Graph& graph_;
  std::span<const Readers> readers_;
  std::span<const Fact> facts_;
  size_t end_node_;
  const kernels::Isa& isa_;
  std::map<ir::ValueId, Tensor> tensors_;
  std::multimap<ir::ValueId, Tensor> copies_;  // In other layouts.
  std::map<ir::ValueId, Lines> unfinished_;
  std::multimap<ir::ValueId, Tensor> destinations_;
};

}  // namespace idaten::lowering
