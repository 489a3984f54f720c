// The C interface to executions.
#include <algorithm>
#include <deque>

#include "api/c/boundary.h"
#include "api/c/handles.h"
#include "ir/overflow.h"
#include "runtime/execution.h"
#include "runtime/operator_names.h"

using namespace idaten;
using namespace idaten::api;

struct idt_execution {
  static constexpr std::string_view name = "execution";

  idt_execution(const idt_program& source, const idt_workspace* workspace)
      : pool(for_one_caller(source.pool)),
        program(source.compiled),
        plan(*program, *pool,
             workspace != nullptr ? workspace->memory : std::make_shared<runtime::Workspace>()) {
    std::vector<Shape> shapes;
    for (const ir::ValueId id : program->graph().inputs()) {
      shapes.push_back(program->graph().value(id).type.shape);
    }
    if (std::ranges::all_of(shapes, &Shape::is_fixed)) {
      plan.reshape(shapes);
    }
  }

  Pool pool;
  std::shared_ptr<const runtime::Program> program;
  runtime::Execution plan;
  std::atomic<bool> cancelled = false;
  mutable std::atomic<bool> busy = false;
  std::vector<idt_step> steps;
  std::deque<std::string> step_texts;
};

namespace {

void check_buffer(std::string_view kind, size_t index, const void* data, size_t bytes,
                  size_t needed, DType dtype) {
  if (bytes < needed) {
    fail(ErrorCode::InvalidArgument, "{} {} needs {} bytes, but its buffer has {}", kind, index,
         needed, bytes);
  }
  if (reinterpret_cast<uintptr_t>(data) % size_of(dtype) != 0) {
    fail(ErrorCode::InvalidArgument, "the buffer of {} {} is not aligned for {}", kind, index,
         name_of(dtype));
  }
}

}  // namespace

idt_status idt_execution_create(const idt_program* program, const idt_execution_options* options,
                                idt_execution** execution) {
  return create(execution, [&] {
    return idt_execution(required(program, "program"), read_options(options).workspace);
  });
}

void idt_execution_release(idt_execution* execution) {
  delete execution;
}

idt_status idt_execution_set_input_layout(idt_execution* execution, size_t index, int channel_axis,
                                          size_t channel_stride) {
  return guard(
      [&] { Turn(execution)->plan.set_input_layout(index, {channel_axis, channel_stride}); });
}

idt_status idt_execution_set_output_layout(idt_execution* execution, size_t index, int channel_axis,
                                           size_t channel_stride) {
  return guard(
      [&] { Turn(execution)->plan.set_output_layout(index, {channel_axis, channel_stride}); });
}

idt_status idt_execution_reshape(idt_execution* execution, const idt_shape* shapes, size_t count) {
  return guard([&] {
    const Turn turn(execution);
    std::vector<Shape> converted;
    for (const idt_shape& shape : array_of(shapes, count, "shapes")) {
      ir::check_extents({DType::U8, converted.emplace_back(to_shape(shape))});
    }
    turn->plan.reshape(converted);
  });
}

idt_status idt_execution_output_shape(const idt_execution* execution, size_t index,
                                      idt_shape* shape) {
  return guard([&] {
    const Turn turn(execution);
    required(shape, "shape") = to_c(
        turn->plan.has_output_shape(index) ? turn->plan.output_shape(index) : Shape::unranked());
  });
}

idt_status idt_execution_bind_input(idt_execution* execution, size_t index, const void* data,
                                    size_t bytes) {
  return guard([&] {
    const Turn turn(execution);
    const size_t needed = turn->plan.input_bytes(index);
    const ir::Graph& graph = turn->program->graph();
    check_buffer("input", index, data, bytes_of(data, bytes).size(), needed,
                 graph.value(graph.inputs()[index]).type.dtype);
    turn->plan.bind_input(index, data);
  });
}

idt_status idt_execution_bind_output(idt_execution* execution, size_t index, void* data,
                                     size_t bytes) {
  return guard([&] {
    const Turn turn(execution);
    const size_t needed = turn->plan.output_bytes(index);
    const ir::Graph& graph = turn->program->graph();
    check_buffer("output", index, data, bytes, data != nullptr ? needed : 0,
                 graph.value(graph.outputs()[index]).type.dtype);
    turn->plan.bind_output(index, data);
  });
}

idt_status idt_execution_invoke(idt_execution* execution) {
  return guard([&] {
    const Turn turn(execution);
    turn->plan.invoke(&turn->cancelled);
  });
}

idt_status idt_execution_output(const idt_execution* execution, size_t index, const void** data,
                                idt_tensor_info* info) {
  return guard([&] {
    const Turn turn(execution);
    const ir::TensorView output = turn->plan.output(index);
    required(data, "data") = output.data;
    required(info, "info") = describe(turn->program->graph().output_names()[index], output.type);
  });
}

void idt_execution_set_cancelled(idt_execution* execution, bool cancelled) {
  if (execution != nullptr) {
    execution->cancelled = cancelled;
  }
}

idt_status idt_execution_set_profiling(idt_execution* execution, bool profiling) {
  return guard([&] { Turn(execution)->plan.set_profiling(profiling); });
}

idt_status idt_execution_profile(idt_execution* execution, const idt_step** steps, size_t* count) {
  return guard([&] {
    const Turn turn(execution);
    if (!turn->plan.has_profile()) {
      fail(ErrorCode::InvalidArgument, "there is no profile; turn profiling on, and invoke");
    }
    turn->steps.clear();
    turn->step_texts.clear();
    const auto keep = [&](std::string text) {
      return turn->step_texts.emplace_back(std::move(text)).c_str();
    };
    for (const runtime::StepReport& step : turn->plan.step_reports()) {
      // A step that several groups share is reported once for each.
      if (!step.is_of_all_groups || step.group == 0) {
        turn->steps.push_back(
            {step.node != nullptr ? step.node->name.c_str() : "",
             step.node != nullptr ? keep(runtime::operator_name(*step.node)) : "output",
             keep(step.kernel), step.flops, step.start_seconds, step.seconds});
      }
    }
    required(steps, "steps") = turn->steps.data();
    required(count, "count") = turn->steps.size();
  });
}
