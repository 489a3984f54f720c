// How many threads to run, in which groups, and on which CPUs.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

namespace idaten::platform {

struct Machine;

inline constexpr size_t max_groups = 64;
inline constexpr size_t max_threads = 1024;

struct WorkerGroup {
  size_t workers;
  std::vector<unsigned> cpus;    // Where its threads may run; empty for anywhere.
  std::optional<unsigned> node;  // Where its memory belongs, as the operating system numbers it.
};

// There is a thread for each worker, unless there are fewer threads than groups. Then every group
// has one worker, and a thread serves several neighbouring groups, on the node of the first.
struct WorkerLayout {
  std::vector<WorkerGroup> groups;
  size_t threads;
};

struct NumaChoice {
  enum Mode {
    Auto,   // A group for each node that has allowed cores and gets a thread.
    Off,    // One unbound group.
    Count,  // `count` groups: on the largest nodes, or several on a node if there are too few.
  } mode = Auto;
  size_t count = 0;
};

// Threads go to nodes in proportion to their allowed cores; 0 threads means the default for the
// nodes in use. On a machine of one node, no group is bound. Throws InvalidArgument.
WorkerLayout plan_workers(size_t threads, NumaChoice choice);
WorkerLayout plan_workers(size_t threads, NumaChoice choice, const Machine& machine);

// Throws InvalidArgument unless a pool can have this layout.
void check_layout(const WorkerLayout& layout);

}  // namespace idaten::platform
