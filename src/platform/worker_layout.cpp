#include "platform/worker_layout.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <span>

#include "base/error.h"
#include "platform/topology.h"

namespace idaten::platform {
namespace {

struct Node {
  unsigned number = 0;
  size_t cores = 0;
  std::vector<unsigned> cpus;
};

void check_thread_count(size_t threads) {
  if (threads == 0 || threads > max_threads) {
    fail(ErrorCode::InvalidArgument, "the thread count is {}; it must be from 1 to {}", threads,
         max_threads);
  }
}

void check_group_count(size_t groups) {
  if (groups == 0 || groups > max_groups) {
    fail(ErrorCode::InvalidArgument, "the NUMA group count is {}; it must be from 1 to {}", groups,
         max_groups);
  }
}

// At most `limit` nodes, those with the most cores, in the order of their numbers.
std::vector<Node> largest_nodes(std::span<const Core> cores, size_t limit) {
  std::map<unsigned, Node> by_number;
  for (const Core& core : cores) {
    Node& node = by_number[core.node];
    node.number = core.node;
    ++node.cores;
    node.cpus.insert(node.cpus.end(), core.cpus.begin(), core.cpus.end());
  }
  std::vector<Node> nodes;
  nodes.reserve(by_number.size());
  for (auto& [number, node] : by_number) {
    std::ranges::sort(node.cpus);
    nodes.push_back(std::move(node));
  }
  std::ranges::sort(nodes, [](const Node& a, const Node& b) {
    return a.cores != b.cores ? a.cores > b.cores : a.number < b.number;
  });
  nodes.resize(std::min(nodes.size(), limit));
  std::ranges::sort(nodes, {}, &Node::number);
  return nodes;
}

// Adds to the nodes' shares until they come to `total`, in proportion to their cores. This is
// Sainte-Lague's method, which favours neither large nodes nor small ones.
std::vector<size_t> share_out(size_t total, std::span<const Node> nodes,
                              std::vector<size_t> shares) {
  for (size_t given = std::reduce(shares.begin(), shares.end()); given < total; ++given) {
    size_t next = 0;
    for (size_t node = 1; node < nodes.size(); ++node) {
      if (nodes[node].cores * (2 * shares[next] + 1) > nodes[next].cores * (2 * shares[node] + 1)) {
        next = node;
      }
    }
    ++shares[next];
  }
  return shares;
}

}  // namespace

WorkerLayout plan_workers(size_t threads, NumaChoice choice) {
  return plan_workers(threads, choice, this_machine());
}

WorkerLayout plan_workers(size_t threads, NumaChoice choice, const Machine& machine) {
  const bool counted = choice.mode == NumaChoice::Count;
  if (counted) {
    check_group_count(choice.count);
  }
  const std::vector<Node> nodes = largest_nodes(machine.cores, counted ? choice.count : max_groups);
  if (threads == 0) {
    size_t cores = 0;
    for (const Node& node : nodes) {
      cores += node.cores;
    }
    threads = std::min({default_thread_count(machine), cores, max_threads});
  }
  check_thread_count(threads);
  if (choice.mode == NumaChoice::Off) {
    return {{WorkerGroup{threads}}, threads};
  }

  std::vector<size_t> groups(nodes.size(), counted ? 1 : 0);
  groups = share_out(counted ? choice.count : 0, nodes, groups);
  const std::vector<size_t> workers = share_out(threads, nodes, groups);
  WorkerLayout layout = {{}, threads};
  for (size_t node = 0; node < nodes.size(); ++node) {
    const size_t count = counted ? groups[node] : std::min<size_t>(workers[node], 1);
    for (size_t index = 0; index < count; ++index) {
      WorkerGroup& group = layout.groups.emplace_back();
      group.workers = workers[node] / count + (index < workers[node] % count ? 1 : 0);
      if (machine.nodes > 1) {
        group.cpus = nodes[node].cpus;
        group.node = nodes[node].number;
      }
    }
  }
  return layout;
}

void check_layout(const WorkerLayout& layout) {
  check_thread_count(layout.threads);
  check_group_count(layout.groups.size());
  size_t workers = 0;
  for (const WorkerGroup& group : layout.groups) {
    check_thread_count(group.workers);
    workers += group.workers;
  }
  if (workers != std::max(layout.threads, layout.groups.size())) {
    fail(ErrorCode::InvalidArgument, "{} threads cannot be {} workers in {} groups", layout.threads,
         workers, layout.groups.size());
  }
}

}  // namespace idaten::platform
