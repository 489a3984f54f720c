#include "llm/checkpoint_cache.h"

namespace idaten::llm {

void CheckpointCache::remember(const Sequence& sequence, const Snapshot& state) {
  const std::span<const TokenId> tokens = sequence.tokens().first(state.size());
  if (find(tokens, sequence.is_long()).size == tokens.size()) {
    return;
  }
  // The limits on pages usually bind first, but short windows take few.
  constexpr size_t most_entries = 256;
  if (oldest_first_.size() == most_entries) {
    evict();
  }
  oldest_first_.push_back(
      {{tokens.begin(), tokens.end()}, sequence.is_long(), state.at(state.size(), Holder::Cache)});
}

CheckpointCache::Match CheckpointCache::find(std::span<const TokenId> tokens, bool is_long) {
  Match best;
  auto used = oldest_first_.end();
  for (auto entry = oldest_first_.begin(); entry != oldest_first_.end(); ++entry) {
    if (entry->is_long != is_long || entry->state.size() <= best.size) {
      continue;
    }
    if (const size_t size = entry->state.reach(common_prefix(entry->tokens, tokens));
        size > best.size) {
      best = {&entry->state, size};
      used = entry;
    }
  }
  if (used != oldest_first_.end()) {
    oldest_first_.splice(oldest_first_.end(), oldest_first_, used);
  }
  return best;
}

bool CheckpointCache::evict() {
  if (oldest_first_.empty()) {
    return false;
  }
  oldest_first_.pop_front();
  return true;
}

}  // namespace idaten::llm
