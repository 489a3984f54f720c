#include "llm/checkpoint_cache.h"

namespace idaten::llm {

void CheckpointCache::remember(const Sequence& sequence, const Snapshot& state) {
  const std::span<const TokenId> tokens = sequence.tokens().first(state.size());
  const Realm realm = {sequence.scope(), sequence.is_long()};
  if (find(tokens, realm).size == tokens.size()) {
    return;
  }
  // The limits on pages usually bind first, but short windows take few.
  constexpr size_t most_entries = 256;
  if (oldest_first_.size() == most_entries) {
    evict();
  }
  oldest_first_.push_back(
      {{tokens.begin(), tokens.end()}, realm, state.at(state.size(), Holder::Cache)});
}

CheckpointCache::Match CheckpointCache::find(std::span<const TokenId> tokens, Realm realm) {
  Match best;
  auto used = oldest_first_.end();
  for (auto entry = oldest_first_.begin(); entry != oldest_first_.end(); ++entry) {
    if (entry->realm != realm || entry->state.size() <= best.size) {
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
