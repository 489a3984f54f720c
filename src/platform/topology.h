// The cores and NUMA nodes that this process may use, and binding to them.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "platform/system.h"

namespace idaten::platform {

struct Core {
  std::vector<unsigned> cpus;  // Its hardware threads, as the operating system numbers them.
  unsigned node;               // The nearest NUMA node whose memory this process may use.
};

struct Machine {
  std::vector<Core> cores;          // The allowed ones; at least one.
  size_t nodes = 1;                 // All that it has, allowed or not.
  std::optional<double> cpu_quota;  // How many threads the cgroup keeps running.
};

// Only those inside the affinity mask. Without hwloc, every CPU counts as a core of node 0.
std::vector<Core> allowed_cores();

// A machine that hwloc simulates (HWLOC_SYNTHETIC) has no mask and no quota, and binding to its
// CPUs and nodes does nothing.
Machine this_machine();

// One for each allowed core, but no more than the CPU quota keeps running.
size_t default_thread_count(const Machine& machine = this_machine());

// Keeps the calling thread on these CPUs while it lives; none means no change. A refusal costs only
// locality, and is reported as a misplacement.
class ThreadBinding {
 public:
  explicit ThreadBinding(std::span<const unsigned> cpus);
  ~ThreadBinding();
  ThreadBinding(const ThreadBinding&) = delete;
  ThreadBinding& operator=(const ThreadBinding&) = delete;

 private:
  std::optional<system::CpuMask> previous_;
};

// For pages that have not been touched yet. It is a preference, since a strict binding gets the
// process killed once the node is full, whoever fills it. False if the system refuses.
bool bind_memory(std::span<std::byte> pages, unsigned node);

// Whether the nodes are those of a machine that hwloc only simulates.
bool machine_is_simulated();

}  // namespace idaten::platform
