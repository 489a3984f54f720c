// Decides which of a host's nodes Idaten takes, and in which groups.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace idaten::integrations {

// In operations. Less than this takes about as long as the call from the host to a partition.
inline constexpr double default_least_work = 32768;

// What an open extent counts as. It errs towards delegating: a model with open extents is seldom
// run on tiny tensors.
inline constexpr size_t likely_extent = 64;

// A rough count of operations.
double work_of(const ir::Graph& graph, const ir::Node& node);

// What a front end's mapping makes of some nodes.
struct Verdict {
  std::string refusal;  // Why Idaten cannot run them; empty if it can.
  double work = 0;
};

// Calls `import`, and takes any Error that it throws as the refusal.
Verdict dry_run(const std::function<ir::Graph()>& import);

struct Candidate {
  std::string name;  // Both for the report.
  std::string type;
  std::vector<size_t> producers;  // The nodes that must run first. They are listed before this one.
  Verdict verdict;
  // For a node that prepares a constant or dequantises, which costs nothing only beside its reader.
  bool stays_with_readers = false;
  bool host_may_lack_it = false;  // It is then taken however slow it is.
};

using Group = std::vector<size_t>;  // Indices of candidates, ascending.

struct Partitioning {
  // In an order they can run in. No path leaves a group and comes back, even through other groups.
  std::vector<Group> groups;
  std::vector<std::string> reasons;  // For each candidate, why it stays with the host, or empty.
};

// Makes as few groups as the refused nodes allow, in time linear in the nodes and edges. A group
// with less than `least_work` is declined, unless it is the whole graph. So is one that `check`
// refuses: nodes may know more of each other's shapes together than they did alone.
Partitioning partition(std::span<const Candidate> nodes, double least_work = default_least_work,
                       const std::function<Verdict(const Group&)>& check = {});

}  // namespace idaten::integrations
