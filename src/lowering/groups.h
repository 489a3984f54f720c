// Which group of a pool's workers computes a shard, and where that group's memory is.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "ir/graph.h"
#include "platform/worker_pool.h"

namespace idaten::lowering {

// Shard i is group i's. What is unsharded is for all groups, unless there is only one.
inline size_t group_of(ir::Shard shard, const platform::WorkerPool& pool) {
  return shard != ir::unsharded ? shard : pool.groups().size() == 1 ? 0 : platform::all_groups;
}

// Shards are cut in proportion to these.
inline std::vector<size_t> workers_by_group(const platform::WorkerPool& pool) {
  std::vector<size_t> workers(pool.groups().size());
  std::ranges::transform(pool.groups(), workers.begin(), &platform::WorkerGroup::workers);
  return workers;
}

// Nothing where the system may choose.
inline std::optional<unsigned> node_of(size_t group, const platform::WorkerPool& pool) {
  return group == platform::all_groups ? std::nullopt : pool.groups()[group].node;
}

}  // namespace idaten::lowering
