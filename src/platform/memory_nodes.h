// Which NUMA node's memory each CPU should use.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

namespace idaten::platform {

struct MemoryNode {
  unsigned number;
  // The CPUs that it is local to. A node of CXL memory or HBM lists those of the DRAM beside it.
  std::vector<unsigned> cpus;
  bool is_usable = true;                   // It has memory, and the cpuset includes it.
  bool is_dram = true;                     // As far as the firmware says.
  std::map<unsigned, uint64_t> distances;  // By node number; empty if unknown.
};

// Maps each CPU to its own node if that is usable, and otherwise to the nearest that is. A node
// that is no CPU's own is the last resort.
std::map<unsigned, unsigned> choose_memory_nodes(std::span<const MemoryNode> nodes);

}  // namespace idaten::platform
