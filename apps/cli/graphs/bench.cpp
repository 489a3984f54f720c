// `idaten bench` for an ONNX or TFLite model: the time of a run, and the memory that it takes.
#include "base/stopwatch.h"
#include "graphs/engine.h"
#include "quantiles.h"
#include "report.h"

namespace idaten::cli {
namespace {

// With no count, enough runs for steady quantiles.
std::vector<double> time_runs(runtime::Execution& execution, size_t count) {
  constexpr size_t fewest_runs = 10;
  constexpr size_t most_runs = 10000;
  constexpr double enough_seconds = 1;
  std::vector<double> seconds;
  const Stopwatch overall;
  const auto is_enough = [&] {
    return seconds.size() >= (overall.seconds() < enough_seconds ? most_runs : fewest_runs);
  };
  while (count != 0 ? seconds.size() < count : !is_enough()) {
    const Stopwatch clock;
    execution.invoke();
    seconds.push_back(clock.seconds());
  }
  return seconds;
}

}  // namespace

void bench_graph(const Options& options) {
  GraphEngine engine(options, MissingInputs::Invent);
  const Stopwatch clock;
  engine.first_run();
  const double first_seconds = clock.seconds();
  const std::vector<double> seconds = time_runs(engine.execution(), options.repeats);
  print_report({{"isa", engine.program().isa().name},
                {"threads", engine.threads()},
                {"input_shapes", engine.describe_input_shapes()},
                {"load_seconds", engine.load_seconds()},
                {"first_run_ms", 1e3 * first_seconds},
                {"runs", seconds.size()},
                {"median_ms", 1e3 * median(seconds)},
                {"p95_ms", 1e3 * quantile(seconds, 0.95)},
                {"packed_bytes", engine.program().constant_bytes()},
                {"workspace_bytes", engine.execution().workspace_bytes()},
                {"peak_memory_bytes", platform::peak_resident_bytes()}},
               options.json);
}

}  // namespace idaten::cli
