#include "runtime/execution.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/stopwatch.h"
#include "reference/control_flow.h"
#include "reference/input_views.h"

namespace idaten::runtime {
namespace {

ir::ValueId value_at(const std::vector<ir::ValueId>& ids, size_t index, std::string_view kind) {
  if (index >= ids.size()) {
    fail(ErrorCode::InvalidArgument, "there is no {} {}; the graph has {}", kind, index,
         ids.size());
  }
  return ids[index];
}

void throw_if_halted(lowering::RunState& state) {
  if (const char* fault = state.fault.exchange(nullptr)) {
    state.halt = false;
    fail(ErrorCode::InvalidArgument, "{}", fault);
  }
  if (state.cancel != nullptr && *state.cancel) {
    fail(ErrorCode::Cancelled, "cancelled");
  }
}

}  // namespace

Execution::Execution(const Program& program, platform::WorkerPool& pool,
                     std::shared_ptr<Workspace> workspace, Sync sync)
    : frame_{program, pool, std::move(workspace), sync} {
  if (const size_t shards = program.graph().shards();
      shards != 0 && shards != pool.groups().size()) {
    fail(ErrorCode::InvalidArgument, "the program was compiled for {} groups of workers, not {}",
         shards, pool.groups().size());
  }
  for (auto& parts : frame_.state.pages.items) {
    parts.resize(program.page_bytes().size());
  }
  frame_.bound_inputs.resize(program.graph().inputs().size());
  frame_.bound_outputs.resize(program.graph().outputs().size());
}

void Execution::set_input_layout(size_t index, const ChannelLayout& layout) {
  value_at(frame_.program.graph().inputs(), index, "input");
  set_layout(frame_.bound_inputs[index], layout);
}

void Execution::set_output_layout(size_t index, const ChannelLayout& layout) {
  value_at(frame_.program.graph().outputs(), index, "output");
  set_layout(frame_.bound_outputs[index], layout);
}

void Execution::set_layout(Binding& binding, const ChannelLayout& layout) {
  if (std::exchange(binding.layout, layout) != layout) {
    drop_plan();
  }
}

void Execution::drop_plan() {
  stages_.clear();
  has_results_ = false;
  profile_.clear();
  for (std::vector<Binding>* bindings : {&frame_.bound_inputs, &frame_.bound_outputs}) {
    for (Binding& binding : *bindings) {
      binding.data = nullptr;
    }
  }
}

void Execution::reshape(const std::vector<Shape>& input_shapes) {
  if (!stages_.empty() && input_shapes == input_shapes_) {
    return;
  }
  const ir::Graph& graph = frame_.program.graph();
  std::vector<Fact> facts = initial_facts(frame_.program, input_shapes);
  drop_plan();
  input_shapes_ = input_shapes;
  frame_.facts = std::move(facts);
  frame_.homes.assign(graph.values().size(), nullptr);
  frame_.outputs.assign(graph.outputs().size(), nullptr);

  std::vector<ir::ValueId> arrived = graph.inputs();
  for (const ir::ValueId id : graph.outputs()) {
    if (graph.value(id).is_constant() && std::ranges::count(arrived, id) == 0) {
      arrived.push_back(id);
    }
  }
  auto segment = std::make_unique<Segment>(frame_, 0, arrived);
  for (size_t index = 0; index < graph.outputs().size(); ++index) {
    if (!frame_.bound_outputs[index].layout.is_default() && !segment->gives_output(index)) {
      fail(ErrorCode::InvalidArgument,
           "output {} cannot have a layout, since its shape depends on the inputs' data", index);
    }
  }
  stages_.push_back({.segment = std::move(segment)});
}

const Segment& Execution::first_segment() const {
  if (stages_.empty()) {
    fail(ErrorCode::InvalidArgument, "the execution has no shapes; reshape it first");
  }
  return *stages_.front().segment;
}

bool Execution::has_output_shape(size_t index) const {
  value_at(frame_.program.graph().outputs(), index, "output");
  return first_segment().gives_output(index);
}

const Shape& Execution::output_shape(size_t index) const {
  if (!has_output_shape(index)) {
    fail(ErrorCode::InvalidArgument, "the shape of output {} depends on the inputs' data", index);
  }
  return frame_.facts[frame_.program.graph().outputs()[index]].type.shape;
}

size_t Execution::input_bytes(size_t index) const {
  first_segment();
  const ir::ValueId id = value_at(frame_.program.graph().inputs(), index, "input");
  return frame_.bound_inputs[index].layout.bytes(frame_.facts[id].type);
}

size_t Execution::output_bytes(size_t index) const {
  output_shape(index);
  const ir::ValueId id = frame_.program.graph().outputs()[index];
  return frame_.bound_outputs[index].layout.bytes(frame_.facts[id].type);
}

void Execution::bind_input(size_t index, const void* data) {
  first_segment();
  const ir::ValueId id = value_at(frame_.program.graph().inputs(), index, "input");
  Binding& input = frame_.bound_inputs[index];
  input.data = static_cast<std::byte*>(const_cast<void*>(data));
  frame_.homes[id] = input.layout.is_default() ? input.data : nullptr;
}

void Execution::bind_output(size_t index, void* data) {
  output_shape(index);
  frame_.bound_outputs[index].data = static_cast<std::byte*>(data);
}

void Execution::bind_pages(size_t part, std::span<std::byte* const> pages, ir::PageKind kind) {
  auto& parts = frame_.state.pages[kind];
  if (part >= parts.size()) {
    fail(ErrorCode::InvalidArgument, "there is no part {} of a KV page; it has {}", part,
         parts.size());
  }
  parts[part] = pages;
}

ir::TensorView Execution::output(size_t index) const {
  const ir::ValueId id = value_at(frame_.program.graph().outputs(), index, "output");
  if (!has_results_) {
    fail(ErrorCode::InvalidArgument, "the execution has no results; invoke it first");
  }
  if (!frame_.bound_outputs[index].layout.is_default()) {
    fail(ErrorCode::InvalidArgument, "output {} has a layout; read it from its buffer", index);
  }
  return {frame_.facts[id].type, frame_.outputs[index]};
}

void Execution::invoke(const std::atomic<bool>* cancel) {
  run_stages(cancel, profiling_ ? std::optional(steady_seconds()) : std::nullopt);
}

void Execution::check_bindings() const {
  const ir::Graph& graph = frame_.program.graph();
  for (size_t index = 0; index < graph.inputs().size(); ++index) {
    if (frame_.bound_inputs[index].data == nullptr && input_bytes(index) != 0) {
      fail(ErrorCode::InvalidArgument, "input {} is not bound",
           graph.value(graph.inputs()[index]).name);
    }
  }
  for (size_t index = 0; index < graph.outputs().size(); ++index) {
    const Binding& output = frame_.bound_outputs[index];
    if (output.data == nullptr && !output.layout.is_default() && output_bytes(index) != 0) {
      fail(ErrorCode::InvalidArgument, "output {} has a layout, but is not bound", index);
    }
  }
}

void Execution::run_stages(const std::atomic<bool>* cancel, std::optional<double> origin) {
  first_segment();
  if (frame_.program.weights() == Program::Weights::Unread) {
    fail(ErrorCode::InvalidArgument, "the program was compiled without its weights");
  }
  const ir::Graph& graph = frame_.program.graph();
  check_bindings();
  has_results_ = false;
  profile_.clear();
  frame_.state.cancel = cancel;
  frame_.large_homes.clear();
  for (size_t stage = 0;; ++stage) {
    Segment& segment = *stages_[stage].segment;
    segment.run(origin);
    throw_if_halted(frame_.state);
    if (origin) {
      std::ranges::move(segment.step_reports(), std::back_inserter(profile_));
    }
    const size_t cut = segment.end();
    frame_.free_homes_before(cut);
    if (cut == graph.nodes().size()) {
      break;
    }
    if (reference::subgraphs_of(graph.nodes()[cut].op).empty()) {
      learn_values(stage + 1, cut);
    } else {
      run_control_flow(stage + 1, cut, origin);
    }
  }
  has_results_ = true;
  was_profiled_ = origin.has_value();
}

// What the dropped stages had learnt may be different next time.
Execution::Stage& Execution::restart_from(size_t stage) {
  for (; stages_.size() > stage; stages_.pop_back()) {
    for (const ir::ValueId id : stages_.back().learnt) {
      frame_.facts[id].known = nullptr;
    }
  }
  return stages_.emplace_back();
}

void Execution::learn_values(size_t stage, size_t cut) {
  const auto is_unchanged = [&](ir::ValueId id) {
    const std::vector<std::byte>& before = frame_.facts[id].known->bytes;
    return std::equal(before.begin(), before.end(), frame_.homes[id]);
  };
  if (stage < stages_.size() && stages_[stage].segment &&
      std::ranges::all_of(stages_[stage].learnt, is_unchanged)) {
    return;
  }
  Stage& fresh = restart_from(stage);
  fresh.learnt = missing_values(frame_.program.graph().nodes()[cut], frame_.facts);
  for (const ir::ValueId id : fresh.learnt) {
    frame_.facts[id].known = std::make_shared<ir::Literal>(frame_.view(id));
  }
  fresh.segment = std::make_unique<Segment>(frame_, cut, std::span<const ir::ValueId>());
}

void Execution::run_control_flow(size_t stage, size_t cut, std::optional<double> origin) {
  const ir::Node& node = frame_.program.graph().nodes()[cut];
  const reference::InputViews inputs(node,
                                     [&](size_t input) { return frame_.view(node.inputs[input]); });
  std::vector<ir::Literal> results = reference::run_control_flow(
      node.op, inputs.pointers(),
      [&](const ir::Graph& subgraph, std::span<const ir::TensorView> arguments) {
        return run_subgraph(subgraph, arguments, origin);
      });

  for (const ir::Graph* subgraph : reference::subgraphs_of(node.op)) {
    if (const auto found = subexecutions_.find(subgraph); found != subexecutions_.end()) {
      for (const Stage& inner : found->second->stages_) {
        if (inner.segment) {
          inner.segment->free_outputs();
        }
      }
    }
  }

  const bool fits = stage < stages_.size() && stages_[stage].segment &&
                    std::ranges::equal(results, stages_[stage].results, {}, &ir::Literal::type,
                                       &ir::Literal::type);
  Stage& next = fits ? stages_[stage] : restart_from(stage);
  next.results = std::move(results);
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    frame_.facts[node.outputs[index]].type = next.results[index].type;
    frame_.set_home(node.outputs[index], next.results[index].bytes);
  }
  if (!fits) {
    next.segment = std::make_unique<Segment>(frame_, cut + 1, node.outputs);
  }
}

std::vector<ir::TensorView> Execution::run_subgraph(const ir::Graph& subgraph,
                                                    std::span<const ir::TensorView> inputs,
                                                    std::optional<double> origin) {
  std::unique_ptr<Execution>& execution = subexecutions_[&subgraph];
  if (!execution) {
    execution = std::make_unique<Execution>(frame_.program.subprogram(subgraph), frame_.pool,
                                            frame_.workspace, frame_.sync);
  }
  std::vector<Shape> shapes(inputs.size());
  std::ranges::transform(inputs, shapes.begin(), &ir::TensorView::shape);
  execution->reshape(shapes);
  for (size_t index = 0; index < inputs.size(); ++index) {
    execution->bind_input(index, inputs[index].data);
  }
  execution->run_stages(frame_.state.cancel, origin);
  std::ranges::move(execution->profile_, std::back_inserter(profile_));

  std::vector<ir::TensorView> outputs(subgraph.outputs().size());
  for (size_t index = 0; index < outputs.size(); ++index) {
    outputs[index] = execution->output(index);
  }
  return outputs;
}

std::vector<StepReport> Execution::step_reports() const {
  std::vector<StepReport> reports = profile_;
  for (const Stage& stage : stages_) {
    if (profile_.empty() && stage.segment) {
      std::ranges::move(stage.segment->step_reports(), std::back_inserter(reports));
    }
  }
  return reports;
}

std::vector<MemoryReport> Execution::memory_reports() const {
  std::vector<MemoryReport> reports;
  for (const Stage& stage : stages_) {
    if (stage.segment) {
      std::ranges::copy(stage.segment->memory(), std::back_inserter(reports));
    }
  }
  for (const ir::Node& node : frame_.program.graph().nodes()) {
    for (const ir::Graph* subgraph : reference::subgraphs_of(node.op)) {
      if (const auto found = subexecutions_.find(subgraph); found != subexecutions_.end()) {
        std::ranges::move(found->second->memory_reports(), std::back_inserter(reports));
      }
    }
  }
  return reports;
}

}  // namespace idaten::runtime
