// Where the time of a run goes, as tables and as a trace.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "report.h"
#include "runtime/execution.h"

namespace idaten::cli {

// Times a few runs of an execution that has run before, and gives the steps of the median one.
std::vector<runtime::StepReport> take_profile(runtime::Execution& execution);

// Has "operators", "kernels", "total_ms" and "reference_share".
Report summarise_profile(std::span<const runtime::StepReport> steps);
std::string format_profile(const Report& summary);

// In Chrome's JSON format, which Perfetto reads.
std::string make_trace(std::span<const runtime::StepReport> steps);

}  // namespace idaten::cli
