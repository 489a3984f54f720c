#include "profile.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "common.h"
#include "containers/checks.h"
#include "runtime/operator_names.h"

namespace idaten::cli {
namespace {

using runtime::StepReport;

std::string operator_of(const StepReport& step) {
  return step.node != nullptr ? runtime::operator_name(*step.node) : "output";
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
      formatted("{:>9} {:>6} {:>8} {:>5}", "ms", "share", "GFLOP/s", "steps")};
  for (const Report& row : rows) {
    const auto rate = row["gflops"].get<double>();
    lines.push_back(formatted(
        "{:9.3f} {:5.1f}% {:>8} {:5}", row["ms"].get<double>(), 100 * row["share"].get<double>(),
        rate > 0 ? formatted("{:.1f}", rate) : "-", row["steps"].get<size_t>()));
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

std::vector<StepReport> take_profile(runtime::Execution& execution,
                                     const std::function<void()>& invoke) {
  std::array<std::vector<StepReport>, 5> runs;
  execution.set_profiling(true);
  for (std::vector<StepReport>& run : runs) {
    invoke();
    run = execution.step_reports();
  }
  execution.set_profiling(false);
  std::ranges::sort(runs, {}, total_seconds);
  return std::move(runs[runs.size() / 2]);
}

Report summarise_groups(std::span<const StepReport> steps) {
  std::map<size_t, std::pair<double, double>> seconds;
  for (const StepReport& step : steps) {
    seconds[step.group].first += step.seconds;
    seconds[step.group].second += step.waiting_seconds;
  }
  Report groups = Report::array();
  for (const auto& [group, spent] : seconds) {
    groups.push_back({{"working_ms", 1e3 * spent.first}, {"waiting_ms", 1e3 * spent.second}});
  }
  return groups;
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
          {"groups", summarise_groups(steps)},
          {"total_ms", 1e3 * seconds},
          {"reference_share", ratio(reference_seconds, seconds)}};
}

// In Chrome's JSON format, which Perfetto reads. Each group is a track.
std::string make_trace(std::span<const StepReport> steps) {
  Report events = Report::array();
  events.push_back(
      {{"name", "process_name"}, {"ph", "M"}, {"pid", 1}, {"args", {{"name", "idaten"}}}});
  for (size_t group = 0, groups = summarise_groups(steps).size(); group < groups; ++group) {
    events.push_back({{"name", "thread_name"},
                      {"ph", "M"},
                      {"pid", 1},
                      {"tid", group + 1},
                      {"args", {{"name", formatted("group {}", group)}}}});
  }
  for (const StepReport& step : steps) {
    const auto add = [&](std::string_view name, std::string_view category, double start,
                         double seconds) -> Report& {
      return events.emplace_back(Report{{"name", name},
                                        {"cat", category},
                                        {"ph", "X"},
                                        {"pid", 1},
                                        {"tid", step.group + 1},
                                        {"ts", 1e6 * start},
                                        {"dur", 1e6 * seconds}});
    };
    if (step.waits_for_others) {
      add("wait", "wait", step.start_seconds - step.waiting_seconds, step.waiting_seconds);
    }
    add(operator_of(step), step.kernel, step.start_seconds, step.seconds)["args"] = {
        {"node", node_of(step)},
        {"kernel", step.kernel},
        {"tasks", step.tasks},
        {"gflops", ratio(step.flops, step.seconds) / 1e9}};
  }
  return Report{{"traceEvents", events}}.dump(-1, ' ', false, Report::error_handler_t::replace);
}

}  // namespace

Report profile_as_asked(runtime::Execution& execution, const std::function<void()>& invoke,
                        const Options& options) {
  const std::vector<StepReport> steps = take_profile(execution, invoke);
  if (options.trace) {
    write_text_file(*options.trace, make_trace(steps));
  }
  return options.profile ? Report{{"profile", summarise_profile(steps)}} : Report::object();
}

std::string format_operators(const Report& profile) {
  return format_table(profile["operators"], {"operator", "kernel", "node"});
}

std::string format_profile(const Report& profile) {
  std::string text =
      formatted("{}\nThe steps take {:.3f} ms, {:.1f}% of it in reference steps.\n",
                format_table(profile["kernels"], {"kernel"}), profile["total_ms"].get<double>(),
                100 * profile["reference_share"].get<double>());
  const Report& groups = profile["groups"];
  for (size_t group = 0; group < groups.size() && groups.size() > 1; ++group) {
    text += formatted("Group {} works for {:.3f} ms of that, and waits {:.3f} ms for the others.\n",
                      group, groups[group]["working_ms"].get<double>(),
                      groups[group]["waiting_ms"].get<double>());
  }
  return text;
}

}  // namespace idaten::cli
