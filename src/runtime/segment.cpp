#include "runtime/segment.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "ir/views.h"
#include "lowering/groups.h"

namespace idaten::runtime {
namespace {

constexpr size_t large_bytes = size_t{1} << 20;

// Emitting a node's steps takes time and tables in proportion to its extents, so a result that
// could never be held is refused first.
void require_room_for_results(std::span<const ir::Node> nodes, std::span<const Fact> facts) {
  size_t most = 0;
  for (const ir::Node& node : nodes) {
    if (!std::visit([]<typename Op>(const Op&) { return ir::ViewOperator<Op>; }, node.op)) {
      most = std::max(most, facts[node.output()].type.bytes());
    }
  }
  platform::require_memory(most, "a result");
}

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
             frame.pool, frame.sync, frame.state) {
  const std::vector<ir::Node>& nodes = frame.program.graph().nodes();
  require_room_for_results(std::span(nodes).first(end_).subspan(begin), frame.facts);
  // Destinations come first: a node may start on the result of a later Concat.
  for (size_t node = begin; node < end_; ++node) {
    for (const ir::ValueId id : nodes[node].outputs) {
      frame.homes[id] = nullptr;
      add_exports(id, end_ < nodes.size() && !frame.facts[id].known &&
                          !frame.program.graph().value(id).is_state);
    }
  }
  steps_.start_node(nodes.size());
  if (begin == 0 && !arrived.empty()) {  // After a cut before the first node, nothing arrives.
    place_inputs();
  }
  for (const ir::ValueId id : arrived) {
    const bool has_own_layout = steps_.is_placed(id);
    import(id);
    add_exports(id, has_own_layout && end_ < nodes.size());
    steps_.deliver(id);
  }
  for (size_t node = begin; node < end_; ++node) {
    emit(node);
  }
  plan_workspace();
}

// Those that are not row-major.
void Segment::place_inputs() {
  const ir::Graph& graph = frame_.program.graph();
  for (size_t index = 0; index < graph.inputs().size(); ++index) {
    const ir::ValueId id = graph.inputs()[index];
    if (const Binding& input = frame_.bound_inputs[index]; !input.layout.is_default()) {
      lowering::Slot& slot = steps_.bindable(steps_.type(id).bytes());
      steps_.place(id, {&slot, 0, with_subject(formatted("input {}", index), [&] {
                          return input.layout.strides(steps_.type(id));
                        })});
      imports_.emplace_back(&input.data, &slot);
    }
  }
}

void Segment::import(ir::ValueId id) {
  if (id == ir::absent || steps_.is_placed(id) || frame_.facts[id].known ||
      frame_.program.graph().value(id).is_constant()) {
    return;
  }
  lowering::Slot& slot = steps_.bindable(steps_.type(id).bytes());
  steps_.place(id, {&slot, 0, ir::dense_strides(steps_.shape(id))});
  imports_.emplace_back(&frame_.homes[id], &slot);
}

void Segment::add_exports(ir::ValueId id, bool needs_home) {
  if (frame_.program.readers()[id].last_node < end_) {
    return;
  }
  const auto make_export = [&](const ChannelLayout& layout) {
    lowering::Slot& slot = steps_.bindable(steps_.type(id).bytes());
    steps_.set_destination(id, {&slot, 0, layout.strides(steps_.type(id))});
    return Export{id, &slot};
  };
  if (needs_home) {
    homes_.push_back(make_export({}));
  }
  const std::vector<ir::ValueId>& outputs = frame_.program.graph().outputs();
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (outputs[index] == id) {
      with_subject(formatted("output {}", index), [&] {
        outputs_.emplace(index, make_export(frame_.bound_outputs[index].layout));
      });
    }
  }
}

void Segment::emit(size_t index) {
  const ir::Node& node = frame_.program.graph().nodes()[index];
  steps_.start_node(index);
  steps_.move_to(steps_.shard(node.output()));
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
  std::map<size_t, std::vector<lowering::Slot*>> by_group = {
      {lowering::group_of(ir::unsharded, frame_.pool), {}}};
  for (lowering::Slot& slot : steps_.slots()) {
    if (slot.planned_bytes != 0 && slot.first_step <= slot.last_step) {
      by_group[slot.group].push_back(&slot);
    }
  }
  for (auto& [group, slots] : by_group) {
    MemoryReport& memory = memory_.emplace_back(MemoryReport{group});
    for (const lowering::Slot* slot : slots) {
      const auto [first, last] = steps_.life_of(*slot);
      memory.buffers.push_back({slot->planned_bytes, first, last});
    }
    memory.plan = plan_memory(memory.buffers);
    arenas_.push_back({group, lowering::node_of(group, frame_.pool), memory.plan.bytes});
    planned_.push_back(std::move(slots));
  }
  frame_.pool.reserve_scratch(steps_.scratch_bytes());
  frame_.workspace->with(arenas_, [] {});
}

bool Segment::locate_slots() {
  bool has_moved = false;
  for (size_t arena = 0; arena < arenas_.size(); ++arena) {
    MemoryReport& report = memory_[arena];
    if (std::byte* start = arenas_[arena].start; report.memory.data() != start) {
      has_moved = true;
      report.memory = {start, report.plan.bytes};
      for (size_t index = 0; index < planned_[arena].size(); ++index) {
        planned_[arena][index]->address = start + report.plan.offsets[index];
      }
    }
  }
  return has_moved;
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
  for (const auto& [source, slot] : imports_) {
    slot->address = *source;
  }
  for (Export& value : homes_) {
    bind(value, nullptr);
    frame_.set_home(value.id, value.own);
  }
  for (auto& [index, value] : outputs_) {
    frame_.outputs[index] = bind(value, frame_.bound_outputs[index].data);
  }
  times_.resize(origin ? steps_.steps().size() * frame_.pool.groups().size() : 0);
  origin_ = origin.value_or(0);
  frame_.workspace->with(arenas_, [&] {
    const bool is_first_use = locate_slots();
    frame_.pool.run(
        {steps_.steps(), steps_.scratch_bytes(), &frame_.state.halt, times_, frame_.state.cancel});
    for (size_t arena = 0; is_first_use && arena < arenas_.size(); ++arena) {
      platform::settle(memory_[arena].memory, arenas_[arena].node);
    }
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
  const size_t groups = frame_.pool.groups().size();
  for (size_t index = 0; index < steps_.steps().size(); ++index) {
    const platform::Step& step = steps_.steps()[index];
    const bool is_of_all = step.group == platform::all_groups;
    lowering::StepLabel label = steps_.labels()[index];
    const size_t first = is_of_all ? 0 : step.group;
    for (size_t group = first; group < (is_of_all ? groups : first + 1); ++group) {
      StepReport& report = reports.emplace_back(StepReport{
          label.node < nodes.size() ? &nodes[label.node] : nullptr, label.kernel,
          std::exchange(label.flops, 0), step.tasks, group, is_of_all, !step.waits.empty(),
          std::exchange(label.weight_bytes, 0), std::exchange(label.remote_bytes, 0)});
      if (!times_.empty()) {
        const platform::StepTime& time = times_[index * groups + group];
        report.start_seconds = time.started - origin_;
        report.seconds = time.finished - time.started;
        report.waiting_seconds = time.started - time.arrived;
      }
    }
  }
  return reports;
}

}  // namespace idaten::runtime
