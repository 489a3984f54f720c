// The cores that this process may run on, and how many threads they are worth.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace idaten::platform {

struct Core {
  std::vector<unsigned> cpus;  // Its hardware threads, as the operating system numbers them.
  unsigned node;               // The nearest NUMA node.
};

// Only those inside the affinity mask. Without hwloc, every CPU counts as a core of node 0.
std::vector<Core> allowed_cores();

// One for each allowed core, but no more than the cgroup's CPU quota keeps running.
size_t default_thread_count();

// Keeps the calling thread on these CPUs, if the system agrees. A refusal costs only locality.
void bind_thread(std::span<const unsigned> cpus);

}  // namespace idaten::platform
