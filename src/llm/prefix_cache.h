// Pages kept for later prompts that begin with the same tokens.
#pragma once

#include <list>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "llm/sequence.h"

namespace idaten::llm {

// A tree with a page for each node. The pool must outlive it, and have no other cache.
class PrefixCache {
 public:
  explicit PrefixCache(KvPool& kv) : kv_(kv) {}
  ~PrefixCache() { clear(); }
  PrefixCache(const PrefixCache&) = delete;
  PrefixCache& operator=(const PrefixCache&) = delete;

  void remember(const Sequence& sequence);
  // Makes `sequence` the longest beginning of `tokens` that is known, to the token.
  void restore(Sequence& sequence, std::span<const TokenId> tokens);
  // Forgets the page that has gone unused for longest. Returns false if there is none.
  bool evict();
  void clear();

 private:
  // The page before, and the tokens. Of one page's children, none begins with another.
  using Key = std::pair<int32_t, std::vector<TokenId>>;
  struct Node {
    int32_t page;
    std::list<const Key*>::iterator age;
  };
  using Nodes = std::map<Key, Node>;
  struct Match {
    Nodes::iterator node;
    size_t tokens = 0;
  };

  static Key key_after(std::span<const Nodes::iterator> path, std::span<const TokenId> tokens);
  Match best_match(const Key& key);
  Nodes::iterator insert(Key key, int32_t page);
  void erase(Nodes::iterator node);
  void mark_used(std::span<const Nodes::iterator> path);

  KvPool& kv_;
  Nodes nodes_;
  // A node is older than its parent, so the oldest is a leaf.
  std::list<const Key*> oldest_first_;
};

}  // namespace idaten::llm
