// How many pages of each kind a scheduler may use.
#pragma once

#include <cstdint>

#include "llm/kv_pools.h"

namespace idaten::llm {

struct PageDemand {
  size_t sequences;
  size_t positions;  // Of full pages; 0 for what memory allows.
  size_t context;
  size_t prefill_chunk;
};

// A pool never gives memory back, so each kind has a limit of its own. What is left to choose stays
// within `memory_bytes`, except that one sequence always has room.
PageCounts page_limits(const KvPools& kv, const PageDemand& demand, uint64_t memory_bytes);

// It saturates.
size_t bytes_of(const KvPools& kv, const PageCounts& pages);

}  // namespace idaten::llm
