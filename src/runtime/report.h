// What an execution can tell about its steps and its memory.
#pragma once

#include <cstddef>
#include <span>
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
  size_t group;
  bool is_of_all_groups;  // Such a step is reported once for each, and counted only in the first.
  bool waits_for_others;
  size_t weight_bytes;  // Of the matrices that it reads through.
  size_t remote_bytes;  // Of the buffers that it uses and that are not its group's.
  // From the start of the last profiled invoke; zero if there was none.
  double start_seconds = 0;
  double seconds = 0;
  double waiting_seconds = 0;  // For other groups, just before the start.
};

// One group's arena during one run of steps. A data-dependent shape starts another.
struct MemoryReport {
  size_t group;  // Or platform::all_groups. Lifetimes count its steps alone.
  std::vector<Lifetime> buffers;
  MemoryPlan plan;
  std::span<const std::byte> memory;  // Valid while the workspace neither grows nor is released.
};

}  // namespace idaten::runtime
