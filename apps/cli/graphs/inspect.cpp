// `idaten inspect` for an ONNX or TFLite model: what it takes and gives, and how it is run.
#include <map>

#include "base/error.h"
#include "common.h"
#include "containers/checks.h"
#include "graphs/engine.h"
#include "graphs/memory_plan.h"
#include "report.h"
#include "runtime/operator_names.h"
#include "terminal.h"

namespace idaten::cli {
namespace {

// As JSON, an axis is its extent, its name or null. As text the whole is "x f32 [batch, 3, ?]".
Report describe_port(const std::string& name, const ir::TensorType& type,
                     std::vector<std::string> axis_names, bool json) {
  axis_names.resize(type.shape.rank());
  Report shape = type.shape.is_ranked() ? Report::array() : Report();
  std::string axes = type.shape.is_ranked() ? "" : "...";
  for (size_t axis = 0; axis < type.shape.rank(); ++axis) {
    axes += axis == 0 ? "" : ", ";
    if (type.shape[axis] != dynamic) {
      shape.push_back(type.shape[axis]);
      axes += std::to_string(type.shape[axis]);
    } else {
      shape.push_back(axis_names[axis].empty() ? Report() : Report(axis_names[axis]));
      axes += axis_names[axis].empty() ? "?" : containers::printable(axis_names[axis]);
    }
  }
  if (json) {
    return {{"name", name}, {"type", name_of(type.dtype)}, {"shape", shape}};
  }
  return formatted("{} {} [{}]", containers::printable(name), name_of(type.dtype), axes);
}

Report describe_model(const GraphEngine& engine, bool json) {
  const frontends::Model& model = engine.model();
  const ir::Graph& graph = model.graph;
  Report inputs = Report::array();
  for (size_t index = 0; index < graph.inputs().size(); ++index) {
    const ir::ValueInfo& input = graph.value(graph.inputs()[index]);
    inputs.push_back(describe_port(input.name, input.type, model.input_dim_names[index], json));
  }
  Report outputs = Report::array();
  for (size_t index = 0; index < graph.outputs().size(); ++index) {
    outputs.push_back(describe_port(graph.output_names()[index], model.output_type(index),
                                    model.output_dim_names[index], json));
  }
  return {{"inputs", inputs},
          {"outputs", outputs},
          {"operators", runtime::count_operators(engine.program().graph())},
          {"isa", engine.program().isa().name},
          {"packed_bytes", engine.program().constant_bytes()}};
}

// What follows a data-dependent shape is planned only when it is reached, so this runs the model.
Report describe_plan(GraphEngine& engine, const Options& options) {
  runtime::Execution& execution = engine.execution();
  execution.set_profiling(true);  // So that the steps of subgraphs are reported.
  engine.first_run();
  const std::vector<runtime::StepReport> steps = execution.step_reports();
  const std::vector<runtime::MemoryReport> segments = execution.memory_reports();
  if (options.graph.memory_plan) {
    const std::string title =
        formatted("{}: {}", std::filesystem::path(options.model).filename().string(),
                  engine.describe_input_shapes());
    write_text_file(*options.graph.memory_plan, draw_memory_plan(title, segments, steps));
  }
  std::map<std::string, size_t> kernels;
  for (const runtime::StepReport& step : steps) {
    ++kernels[step.kernel];
  }
  return {{"input_shapes", engine.describe_input_shapes()},
          {"kernels", kernels},
          {"steps", steps.size()},
          {"segments", segments.size()},
          {"workspace_bytes", execution.workspace_bytes()},
          {"largest_live_set_bytes", largest_live_set(segments)}};
}

}  // namespace

void inspect_graph(const Options& options) {
  GraphEngine engine(options, MissingInputs::Invent);
  Report report = describe_model(engine, options.json);
  try {
    report.update(describe_plan(engine, options));
  } catch (const Error& error) {
    // This is how one learns which shapes to give, so a wrong guess must not hide the rest.
    if (!engine.inputs().has_guessed_extents || options.graph.memory_plan) {
      throw;
    }
    print_note(formatted("There is no plan to show: {}\n", error.what()));
  }
  print_report(report, options.json);
}

}  // namespace idaten::cli
