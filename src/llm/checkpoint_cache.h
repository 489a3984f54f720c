// The snapshots that the prefix cache keeps, each with the tokens that led to it.
#pragma once

#include <compare>
#include <list>
#include <span>
#include <vector>

#include "llm/sequence.h"

namespace idaten::llm {

// Nothing that is cached in one realm serves another.
struct Realm {
  uint64_t scope;
  bool is_long;

  auto operator<=>(const Realm&) const = default;
};

// They are few, because each is as large as many pages, so they are simply searched in turn.
class CheckpointCache {
 public:
  struct Match {
    const Snapshot* state = nullptr;  // Valid until the next change.
    size_t size = 0;
  };

  // `state` is that of the sequence, now or earlier.
  void remember(const Sequence& sequence, const Snapshot& state);
  // The one that reaches the longest beginning of `tokens`, which counts as a use of it.
  Match find(std::span<const TokenId> tokens, Realm realm);
  // Forgets the one that has gone unused for longest. Returns false if there is none.
  bool evict();
  void clear() { oldest_first_.clear(); }

 private:
  struct Entry {
    std::vector<TokenId> tokens;
    Realm realm;
    Snapshot state;
  };

  std::list<Entry> oldest_first_;
};

}  // namespace idaten::llm
