// Where the time of a run goes, as tables and as a trace.
#pragma once

#include <functional>
#include <string>

#include "commands.h"
#include "report.h"
#include "runtime/execution.h"

namespace idaten::cli {

// Times a few runs of an execution that has run before, and takes the median one. It writes the
// trace if the options name one. If they ask for a profile, the result has "profile", with
// "operators", "kernels", "groups", "total_ms" and "reference_share".
Report profile_as_asked(runtime::Execution& execution, const std::function<void()>& invoke,
                        const Options& options);

std::string format_operators(const Report& profile);
// The rest of it.
std::string format_profile(const Report& profile);

}  // namespace idaten::cli
