// What an execution can tell about its steps and its memory.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "runtime/memory_planner.h"

namespace idaten::runtime {

struct StepReport {
  const ir::Node* node;  // The program's; null for the copy of an input or a constant to an output.
  std::string kernel;    // "reference" for a cold operator.
  double flops;
  size_t tasks;
  // From the start of the last profiled invoke; zero if there was none.
  double start_seconds = 0;
  double seconds = 0;
};

// The workspace during one run of steps. A data-dependent shape starts another.
struct MemoryReport {
  std::vector<Lifetime> buffers;
  MemoryPlan plan;
};

}  // namespace idaten::runtime
