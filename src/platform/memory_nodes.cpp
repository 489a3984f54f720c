#include "platform/memory_nodes.h"

#include <tuple>

namespace idaten::platform {
namespace {

// Of the nodes that are local to a CPU, its own has the least rank. Firmware need not say what kind
// a node is, but Linux numbers those with CPUs first.
auto ownership_rank(const MemoryNode& node) {
  return std::tuple(!node.is_dram, node.cpus.size(), node.number);
}

}  // namespace

std::map<unsigned, unsigned> choose_memory_nodes(std::span<const MemoryNode> nodes) {
  std::map<unsigned, const MemoryNode*> owners;
  for (const MemoryNode& node : nodes) {
    for (const unsigned cpu : node.cpus) {
      const MemoryNode*& owner = owners[cpu];
      if (owner == nullptr || ownership_rank(node) < ownership_rank(*owner)) {
        owner = &node;
      }
    }
  }
  std::map<unsigned, size_t> users;  // How many CPUs use each node.
  for (const auto& [cpu, owner] : owners) {
    ++users[owner->number];
  }
  const std::map<unsigned, size_t> own_cpus = users;

  std::map<unsigned, unsigned> substitutes;
  for (const MemoryNode& node : nodes) {
    if (node.is_usable || !own_cpus.contains(node.number)) {
      continue;
    }
    // Among equally near nodes, the least used has the most bandwidth to spare.
    const auto rank = [&](const MemoryNode& other) {
      const auto distance = node.distances.find(other.number);
      return std::tuple(!own_cpus.contains(other.number),
                        distance == node.distances.end() ? UINT64_MAX : distance->second,
                        other.cpus != node.cpus, users[other.number]);
    };
    const MemoryNode* best = &node;
    for (const MemoryNode& other : nodes) {
      if (other.is_usable && (!best->is_usable || rank(other) < rank(*best))) {
        best = &other;
      }
    }
    substitutes[node.number] = best->number;
    users[best->number] += own_cpus.at(node.number);
  }

  std::map<unsigned, unsigned> chosen;
  for (const auto& [cpu, owner] : owners) {
    chosen[cpu] = owner->is_usable ? owner->number : substitutes.at(owner->number);
  }
  return chosen;
}

}  // namespace idaten::platform
