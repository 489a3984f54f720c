#include "common/compiled_partition.h"

#include <algorithm>

#include "base/error.h"
#include "runtime/execution.h"

namespace idaten::integrations {
namespace {

std::shared_ptr<platform::WorkerPool> pool_for(const Workers& workers, platform::HostLoop loop) {
  if (workers.pool) {
    return workers.pool;
  }
  return std::make_shared<platform::WorkerPool>(workers.count, std::move(loop));
}

}  // namespace

// One that throws is not given back, so no later run meets a half-made plan.
struct CompiledPartition::Runner {
  Runner(const runtime::Program& program, const Workers& workers)
      : pool(pool_for(workers, [this](auto... arguments) { (*loop)(arguments...); })),
        execution(program, *pool) {}

  bool suits(const Workers& workers) const {
    return workers.pool ? pool == workers.pool : pool->host() && pool->workers() == workers.count;
  }

  const platform::HostLoop* loop = nullptr;  // The current caller's.
  std::shared_ptr<platform::WorkerPool> pool;
  runtime::Execution execution;
  std::vector<Shape> shapes;
};

CompiledPartition::CompiledPartition(const ir::Graph& graph, const Workers& workers,
                                     runtime::Arithmetic arithmetic)
    : program_(graph, *pool_for(workers, workers.loop), lowering::default_isa(), nullptr,
               runtime::Program::Weights::Packed, arithmetic) {}

CompiledPartition::~CompiledPartition() = default;

std::unique_ptr<CompiledPartition::Runner> CompiledPartition::borrow(const Workers& workers) const {
  std::unique_ptr<Runner> runner;
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    runner = std::move(idle_.back());
    idle_.pop_back();
  }
  if (!runner || !runner->suits(workers)) {
    runner = std::make_unique<Runner>(program_, workers);
  }
  runner->loop = &workers.loop;
  return runner;
}

void CompiledPartition::give_back(std::unique_ptr<Runner> runner) const {
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(runner));
}

std::vector<std::optional<Shape>> CompiledPartition::output_shapes(const std::vector<Shape>& inputs,
                                                                   const Workers& workers) const {
  std::unique_ptr<Runner> runner = borrow(workers);
  runner->execution.reshape(inputs);
  std::vector<std::optional<Shape>> shapes(program_.graph().outputs().size());
  for (size_t index = 0; index < shapes.size(); ++index) {
    if (runner->execution.has_output_shape(index)) {
      shapes[index] = runner->execution.output_shape(index);
    }
  }
  give_back(std::move(runner));
  return shapes;
}

void CompiledPartition::run(std::span<const ir::TensorView> inputs, const Place& place,
                            const Workers& workers) const {
  const ir::Graph& graph = program_.graph();
  if (inputs.size() != graph.inputs().size()) {
    fail(ErrorCode::InvalidArgument, "the partition takes {} inputs, not {}", graph.inputs().size(),
         inputs.size());
  }
  std::unique_ptr<Runner> runner = borrow(workers);
  runtime::Execution& execution = runner->execution;
  runner->shapes.clear();
  for (size_t index = 0; index < inputs.size(); ++index) {
    graph.check_input(index, inputs[index].type);
    runner->shapes.push_back(inputs[index].shape());
  }
  execution.reshape(runner->shapes);
  for (size_t index = 0; index < inputs.size(); ++index) {
    execution.bind_input(index, inputs[index].data);
  }
  for (size_t index = 0; index < graph.outputs().size(); ++index) {
    if (execution.has_output_shape(index)) {
      const DType dtype = graph.value(graph.outputs()[index]).type.dtype;
      execution.bind_output(index, place(index, {dtype, execution.output_shape(index)}));
    }
  }
  execution.invoke();
  for (size_t index = 0; index < graph.outputs().size(); ++index) {
    if (!execution.has_output_shape(index)) {
      const ir::TensorView output = execution.output(index);
      if (void* buffer = place(index, output.type)) {
        std::copy_n(output.data, output.type.bytes(), static_cast<std::byte*>(buffer));
      }
    }
  }
  give_back(std::move(runner));
}

}  // namespace idaten::integrations
