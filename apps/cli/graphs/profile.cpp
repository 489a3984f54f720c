#include "graphs/profile.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "containers/checks.h"
#include "operator_names.h"

namespace idaten::cli {
namespace {

using runtime::StepReport;

std::string operator_of(const StepReport& step) {
  return step.node != nullptr ? operator_name(*step.node) : "output";
}

std::string node_of(const StepReport& step) {
  return step.node != nullptr ? step.node->name : "";
}

double ratio(double part, double whole) {
  return whole > 0 ? part / whole : 0;
}

struct Total {
  const StepReport* first;
  size_t steps = 0;
  double seconds = 0;
  double flops = 0;
};

// One total for each key, in the order in which the keys first occur.
template <typename KeyOf>
std::vector<Total> add_up(std::span<const StepReport> steps, const KeyOf& key_of) {
  std::map<std::invoke_result_t<KeyOf, const StepReport&>, size_t> positions;
  std::vector<Total> totals;
  for (const StepReport& step : steps) {
    const auto [entry, is_new] = positions.try_emplace(key_of(step), totals.size());
    Total& total = is_new ? totals.emplace_back(Total{&step}) : totals[entry->second];
    ++total.steps;
    total.seconds += step.seconds;
    total.flops += step.flops;
  }
  return totals;
}

double total_seconds(std::span<const StepReport> steps) {
  double seconds = 0;
  for (const StepReport& step : steps) {
    seconds += step.seconds;
  }
  return seconds;
}

Report figures_of(const Total& total, double all_seconds) {
  return {{"kernel", total.first->kernel},
          {"steps", total.steps},
          {"ms", 1e3 * total.seconds},
          {"share", ratio(total.seconds, all_seconds)},
          {"gflops", ratio(total.flops, total.seconds) / 1e9}};
}

// The text columns come after the figures, so that a long name disturbs nothing.
std::string format_table(const Report& rows, const std::vector<std::string>& text_columns) {
  std::vector<std::string> lines = {
      fmt::format("{:>9} {:>6} {:>8} {:>5}", "ms", "share", "GFLOP/s", "steps")};
  for (const Report& row : rows) {
    const auto rate = row["gflops"].get<double>();
    lines.push_back(fmt::format(
        "{:9.3f} {:5.1f}% {:>8} {:5}", row["ms"].get<double>(), 100 * row["share"].get<double>(),
        rate > 0 ? fmt::format("{:.1f}", rate) : "-", row["steps"].get<size_t>()));
  }
  for (const std::string& column : text_columns) {
    const size_t start = std::ranges::max(lines, {}, &std::string::size).size() + 2;
    for (size_t line = 0; line < lines.size(); ++line) {
      lines[line].resize(start, ' ');
      lines[line] +=
          line == 0 ? column : containers::printable(rows[line - 1][column].get<std::string>());
    }
  }
  std::string table;
  for (const std::string& line : lines) {
    table += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return table;
}

}  // namespace

std::vector<StepReport> take_profile(runtime::Execution& execution) {
  std::array<std::vector<StepReport>, 5> runs;
  execution.set_profiling(true);
  for (std::vector<StepReport>& run : runs) {
    execution.invoke();
    run = execution.step_reports();
  }
  execution.set_profiling(false);
  std::ranges::sort(runs, {}, total_seconds);
  return std::move(runs[runs.size() / 2]);
}

Report summarise_profile(std::span<const StepReport> steps) {
  const double seconds = total_seconds(steps);
  Report operators = Report::array();
  for (const Total& total :
       add_up(steps, [](const StepReport& step) { return std::pair(step.node, step.kernel); })) {
    Report row = {{"node", node_of(*total.first)}, {"operator", operator_of(*total.first)}};
    row.update(figures_of(total, seconds));
    operators.push_back(std::move(row));
  }

  std::vector<Total> totals = add_up(steps, [](const StepReport& step) { return step.kernel; });
  std::ranges::stable_sort(totals, std::greater(), &Total::seconds);
  Report kernels = Report::array();
  double reference_seconds = 0;
  for (const Total& total : totals) {
    kernels.push_back(figures_of(total, seconds));
    reference_seconds += total.first->kernel == "reference" ? total.seconds : 0;
  }
  return {{"operators", operators},
          {"kernels", kernels},
          {"total_ms", 1e3 * seconds},
          {"reference_share", ratio(reference_seconds, seconds)}};
}

std::string format_profile(const Report& summary) {
  return fmt::format("{}\n{}\nThe steps take {:.3f} ms, {:.1f}% of it in reference steps.\n",
                     format_table(summary["operators"], {"operator", "kernel", "node"}),
                     format_table(summary["kernels"], {"kernel"}),
                     summary["total_ms"].get<double>(),
                     100 * summary["reference_share"].get<double>());
}

std::string make_trace(std::span<const StepReport> steps) {
  Report events = Report::array();
  events.push_back(
      {{"name", "process_name"}, {"ph", "M"}, {"pid", 1}, {"args", {{"name", "idaten"}}}});
  for (const StepReport& step : steps) {
    events.push_back({{"name", operator_of(step)},
                      {"cat", step.kernel},
                      {"ph", "X"},
                      {"pid", 1},
                      {"tid", 1},
                      {"ts", 1e6 * step.start_seconds},
                      {"dur", 1e6 * step.seconds},
                      {"args",
                       {{"node", node_of(step)},
                        {"kernel", step.kernel},
                        {"tasks", step.tasks},
                        {"gflops", ratio(step.flops, step.seconds) / 1e9}}}});
  }
  return Report{{"traceEvents", events}}.dump(-1, ' ', false, Report::error_handler_t::replace);
}

}  // namespace idaten::cli
