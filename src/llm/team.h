// What the ranks that share a model check and learn of each other as they load it.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "ir/operators/state.h"
#include "models/checkpoint.h"
#include "platform/ranks.h"
#include "runtime/program.h"

namespace idaten::llm {

struct RankSummary {
  size_t threads = 0;
  size_t weight_bytes = 0;
  ir::ByPageKind<size_t> page_bytes;
  size_t window = 0;
  uint64_t free_bytes = 0;  // Its share of its host's, once all had loaded.
};

// A process on its own is a team of one.
class Team {
 public:
  // Throws on a rank whose program would not meet rank 0's in the same collectives.
  Team(const runtime::Program& program, const platform::WorkerPool& pool);

  const std::vector<RankSummary>& members() const { return members_; }
  // The largest of any rank's. Pages are counted once, for all ranks, and a rank may have no part
  // in a kind.
  size_t page_bytes(ir::PageKind kind) const;
  size_t window() const;

  // Both are about the rank with the least. The second throws OutOfMemory, naming `purpose`.
  uint64_t free_bytes() const;
  void require_memory(size_t bytes, std::string_view purpose) const;

 private:
  std::vector<RankSummary> members_;
};

// Throws on a rank whose model or arithmetic is not rank 0's. It compares all settings and a
// sample of each tensor, since no rank reads the whole of a model.
void require_same_model(platform::Ranks& ranks, const models::Checkpoint& checkpoint,
                        quant::Format kv);

}  // namespace idaten::llm
