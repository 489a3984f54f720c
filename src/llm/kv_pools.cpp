#include "llm/kv_pools.h"

#include <algorithm>

#include "llm/draft.h"

namespace idaten::llm {

KvPools::KvPools(const Model& model, const platform::WorkerPool& workers)
    : window_(model.team.window()), short_context_(model.config.short_context) {
  pools_.reserve(ir::page_kinds.size());
  for (const PageKind kind : ir::page_kinds) {
    std::vector<KvPool::Part> parts;
    // A pool with too few groups is the execution's to refuse.
    for (const size_t bytes : model.program.page_bytes(kind)) {
      parts.push_back({bytes, workers.groups()[parts.size() % workers.groups().size()].node});
    }
    pools_.emplace_back(parts, model.team.page_bytes(kind));
  }
}

size_t KvPools::bytes_in_use() const {
  size_t total = 0;
  for (const KvPool& pool : pools_) {
    total += pool.bytes_in_use();
  }
  return total;
}

size_t KvPools::room_for_draft(size_t length) const {
  const size_t most = is_recurrent() ? max_recurrent_draft_tokens : max_draft_tokens;
  return length <= short_context_ ? std::min(most, short_context_ - length) : most;
}

}  // namespace idaten::llm
