// The targets that load a graph, its inputs or its packed weights, and run it.
#include <algorithm>
#include <fstream>
#include <future>

#include "frontends/model.h"
#include "fuzz/targets.h"
#include "graphs/npy.h"
#include "ir/builder.h"
#include "runtime/execution.h"

namespace idaten::fuzz {
namespace {

// A valid graph may ask for any amount of work.
constexpr size_t most_value_bytes = size_t{1} << 20;
constexpr double most_flops = 3e7;

bool is_small(const runtime::Execution& execution, size_t outputs) {
  double flops = 0;
  for (const runtime::StepReport& step : execution.step_reports()) {
    flops += step.flops;
  }
  for (size_t index = 0; index < outputs; ++index) {
    if (execution.has_output_shape(index) && execution.output_bytes(index) > most_value_bytes) {
      return false;
    }
  }
  return flops <= most_flops && execution.workspace_bytes() <= 4 * most_value_bytes;
}

// Small integers are valid as indices, extents and trip counts.
void run_on_made_up_inputs(const runtime::Program& program, size_t seed) {
  std::vector<ir::Literal> inputs;
  std::vector<Shape> shapes;
  for (const ir::ValueId id : program.graph().inputs()) {
    ir::TensorType type = program.graph().value(id).type;
    type.shape = type.shape.is_ranked() ? type.shape : Shape{dynamic};
    for (size_t axis = 0; axis < type.shape.rank(); ++axis) {
      type.shape[axis] = type.shape[axis] == dynamic ? seed % 4 : type.shape[axis];
    }
    if (type.bytes() > most_value_bytes) {
      return;
    }
    const ir::TensorView view = inputs.emplace_back(type).view();
    for (size_t index = 0; index < std::min<size_t>(view.size(), 256); ++index) {
      view.set(index, static_cast<int>((index + seed) % 3));
    }
    shapes.push_back(type.shape);
  }
  runtime::Execution execution(program, pool());
  execution.reshape(shapes);
  for (size_t index = 0; index < inputs.size(); ++index) {
    execution.bind_input(index, inputs[index].bytes.data());
  }
  if (!is_small(execution, program.graph().outputs().size())) {
    return;
  }
  std::atomic<bool> cancel = false;
  std::future<void> run = std::async(std::launch::async, [&] { execution.invoke(&cancel); });
  cancel = run.wait_for(std::chrono::milliseconds(100)) == std::future_status::timeout;
  run.get();
}

std::string contents_of(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

void run_with_cache(const std::filesystem::path& path) {
  ir::Graph graph;
  const ir::Value x = ir::input(graph, "x", DType::F32, {1, 4});
  const auto weight = quant::from_floats({5, 4}, std::vector<float>(20, 1));
  graph.add_output(linear(x, {ir::constant(graph, "w", weight)}).id);
  runtime::WeightsCache cache(path);
  run_on_made_up_inputs(runtime::Program(graph, pool(), lowering::default_isa(), &cache), 0);
}

}  // namespace

void graph(std::string_view input) {
  const frontends::Model model = frontends::load_model(std::make_shared<const std::string>(input),
                                                       {.carries_state = input.size() % 8 < 4});
  run_on_made_up_inputs(runtime::Program(model.graph, pool()), input.size() / 4);
}

void npy(std::string_view input) {
  const ir::Literal array = cli::read_npy(scratch().write("in.npy", input));
  cli::write_npy(scratch().path() / "out.npy", array.view());
  expect(cli::read_npy(scratch().path() / "out.npy") == array, "an array survives being written");
}

// The input is the difference from a good file, whose digests no search would find.
void weights_cache(std::string_view input) {
  static const std::string good = [] {
    run_with_cache(scratch().path() / "good");
    return contents_of(scratch().path() / "good");
  }();
  std::string file(input);
  for (size_t index = 0; index < std::min(file.size(), good.size()); ++index) {
    file[index] = static_cast<char>(file[index] ^ good[index]);
  }
  if (file.size() % 2 == 0) {
    file += good.substr(std::min(file.size(), good.size()));
  }
  run_with_cache(scratch().write("cache", file));
}

}  // namespace idaten::fuzz
