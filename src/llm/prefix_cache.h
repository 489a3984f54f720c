// Pages kept for later prompts that begin with the same tokens.
#pragma once

#include <list>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "llm/checkpoint_cache.h"

namespace idaten::llm {

// A tree with a full page for each node, and checkpoints if the model needs them. The pools must
// outlive it.
class PrefixCache {
 public:
  explicit PrefixCache(KvPools& kv) : kv_(kv) {}
  PrefixCache(const PrefixCache&) = delete;
  PrefixCache& operator=(const PrefixCache&) = delete;

  // Both take over the sequence's checkpoints. The first also keeps its present state.
  void remember(Sequence& sequence);
  void remember_checkpoints(Sequence& sequence);
  // Makes `sequence` as much of `tokens` but the last as can be reused. Returns how many of them
  // are known, which is more if there is no checkpoint at that length.
  size_t restore(Sequence& sequence, std::span<const TokenId> tokens);
  // Forgets the page, or the checkpoint, that has gone unused for longest. Returns false if there
  // is none.
  bool evict(PageKind kind);
  void clear();

 private:
  // The page before, or -1 for the realm's root.
  using Parent = std::pair<Realm, int32_t>;
  // Of one parent's children, no page's tokens begin with another's.
  using Key = std::pair<Parent, std::vector<TokenId>>;
  struct Node {
    Page page;
    std::list<const Key*>::iterator age;
  };
  using Nodes = std::map<Key, Node>;
  struct Match {
    Nodes::iterator node;
    size_t tokens = 0;
  };

  static Key key_after(std::span<const Nodes::iterator> path, std::span<const TokenId> tokens,
                       Realm realm);
  void remember_pages(const Sequence& sequence);
  Match best_match(const Key& key);
  Nodes::iterator insert(Key key, int32_t page);
  void erase(Nodes::iterator node);
  void mark_used(std::span<const Nodes::iterator> path);

  KvPools& kv_;
  CheckpointCache checkpoints_;
  Nodes nodes_;
  // A node is older than its parent, so the oldest is a leaf.
  std::list<const Key*> oldest_first_;
};

}  // namespace idaten::llm
