#include "runtime/segment.h"

#include <algorithm>
#include <utility>

#include "base/stopwatch.h"

namespace idaten::runtime {
namespace {

constexpr size_t large_bytes = size_t{1} << 20;

}  // namespace

void Frame::set_home(ir::ValueId id, std::vector<std::byte>& bytes) {
  homes[id] = bytes.data();
  if (bytes.size() >= large_bytes) {
    large_homes.emplace_back(id, &bytes);
  }
}

void Frame::free_homes_before(size_t node) {
  std::erase_if(large_homes, [&](const auto& home) {
    const bool is_dead = program.readers()[home.first].last_node < node;
    if (is_dead) {
      *home.second = std::vector<std::byte>();
    }
    return is_dead;
  });
}

Segment::Segment(Frame& frame, size_t begin, std::span<const ir::ValueId> arrived)
    : frame_(frame),
      end_(infer_facts(frame.program.graph(), begin, frame.facts)),
      steps_(frame.program.graph(), frame.program.readers(), frame.facts, end_, frame.program.isa(),
             frame.pool.workers(), frame.state) {
  const std::vector<ir::Node>& nodes = frame.program.graph().nodes();
  // Destinations come first: a node may start on the result of a later Concat.
  for (size_t node = begin; node < end_; ++node) {
    for (const ir::ValueId id : nodes[node].outputs) {
      frame.homes[id] = nullptr;
      add_exports(id, end_ < nodes.size() && !frame.facts[id].known &&
                          !frame.program.graph().value(id).is_state);
    }
  }
  steps_.start_node(nodes.size());
  for (const ir::ValueId id : arrived) {
    import(id);
    add_exports(id, false);
    steps_.deliver(id);
  }
  for (size_t node = begin; node < end_; ++node) {
    emit(node);
  }
  plan_workspace();
}

void Segment::import(ir::ValueId id) {
  if (id == ir::absent || steps_.is_placed(id) || frame_.facts[id].known ||
      frame_.program.graph().value(id).is_constant()) {
    return;
  }
  lowering::Slot& slot = steps_.outside(nullptr);
  steps_.place(id, {&slot, 0, ir::dense_strides(steps_.shape(id))});
  imports_.emplace_back(id, &slot);
}

void Segment::add_exports(ir::ValueId id, bool needs_home) {
  if (frame_.program.readers()[id].last_node < end_) {
    return;
  }
  const auto make_export = [&] {
    lowering::Slot& slot = steps_.outside(nullptr);
    steps_.set_destination(id, slot);
    return Export{id, &slot};
  };
  if (needs_home) {
    homes_.push_back(make_export());
  }
  const std::vector<ir::ValueId>& outputs = frame_.program.graph().outputs();
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (outputs[index] == id) {
      outputs_.emplace(index, make_export());
    }
  }
}

void Segment::emit(size_t index) {
  const ir::Node& node = frame_.program.graph().nodes()[index];
  steps_.start_node(index);
  const auto is_empty = [&](ir::ValueId id) { return steps_.shape(id).elements() == 0; };
  if (!frame_.facts[node.output()].known && !std::ranges::all_of(node.outputs, is_empty)) {
    for (const ir::ValueId id : node.inputs) {
      import(id);
    }
    frame_.program.emitter(index)(steps_);
  }
  for (const ir::ValueId id : node.outputs) {
    steps_.deliver(id);
  }
}

void Segment::plan_workspace() {
  for (lowering::Slot& slot : steps_.slots()) {
    if (slot.planned_bytes != 0 && slot.first_step <= slot.last_step) {
      planned_.push_back(&slot);
      memory_.buffers.push_back({slot.planned_bytes, slot.first_step, slot.last_step});
    }
  }
  memory_.plan = plan_memory(memory_.buffers);
  frame_.pool.reserve_scratch(steps_.scratch_bytes());
  frame_.workspace->with(memory_.plan.bytes, [](std::byte* /*start*/) {});
}

std::byte* Segment::bind(Export& value, std::byte* bound) const {
  if (const size_t bytes = frame_.facts[value.id].type.bytes();
      bound == nullptr && value.own.size() != bytes) {
    platform::require_memory(bytes, "a result");
    value.own.resize(bytes);
  }
  return value.slot->address = bound != nullptr ? bound : value.own.data();
}

void Segment::run(std::optional<double> origin) {
  for (const auto& [id, slot] : imports_) {
    slot->address = frame_.homes[id];
  }
  for (Export& value : homes_) {
    bind(value, nullptr);
    frame_.set_home(value.id, value.own);
  }
  for (auto& [index, value] : outputs_) {
    frame_.outputs[index] = bind(value, frame_.bound_outputs[index]);
  }
  finish_times_.resize(origin ? steps_.steps().size() : 0);
  frame_.workspace->with(memory_.plan.bytes, [&](std::byte* start) {
    if (std::exchange(workspace_start_, start) != start) {
      for (size_t index = 0; index < planned_.size(); ++index) {
        planned_[index]->address = start + memory_.plan.offsets[index];
      }
    }
    if (origin) {
      origin_ = *origin;
      start_time_ = steady_seconds();
    }
    frame_.pool.run({steps_.steps(), steps_.scratch_bytes(), &frame_.state.halt, finish_times_,
                     frame_.state.cancel});
  });
}

void Segment::free_outputs() {
  for (auto& [index, value] : outputs_) {
    if (value.own.size() >= large_bytes) {
      value.own = std::vector<std::byte>();
    }
  }
}

std::vector<StepReport> Segment::step_reports() const {
  const std::vector<ir::Node>& nodes = frame_.program.graph().nodes();
  std::vector<StepReport> reports;
  for (const lowering::StepLabel& label : steps_.labels()) {
    const size_t step = reports.size();
    StepReport& report =
        reports.emplace_back(label.node < nodes.size() ? &nodes[label.node] : nullptr, label.kernel,
                             label.flops, steps_.steps()[step].tasks);
    if (!finish_times_.empty()) {
      const double start = step == 0 ? start_time_ : finish_times_[step - 1].finished;
      report.start_seconds = start - origin_;
      report.seconds = finish_times_[step].finished - start;
    }
  }
  return reports;
}

}  // namespace idaten::runtime
