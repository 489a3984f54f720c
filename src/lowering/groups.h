// Which group of a pool's workers computes a shard, and where that group's memory is.
#pragma once

#include <optional>

#include "ir/graph.h"
#include "platform/worker_pool.h"

namespace idaten::lowering {

// Shard i is group i's. What is unsharded is for all groups, unless there is only one.
inline size_t group_of(ir::Shard shard, const platform::WorkerPool& pool) {
  return shard != ir::unsharded ? shard : pool.groups().size() == 1 ? 0 : platform::all_groups;
}

// Nothing where the system may choose.
inline std::optional<unsigned> node_of(size_t group, const platform::WorkerPool& pool) {
  return group == platform::all_groups ? std::nullopt : pool.groups()[group].node;
}

}  // namespace idaten::lowering
