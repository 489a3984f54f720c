#include "llm/prefix_cache.h"

#include <algorithm>

#include "ir/operators/decoding.h"

namespace idaten::llm {

void PrefixCache::clear() {
  while (!nodes_.empty()) {
    erase(nodes_.begin());
  }
}

void PrefixCache::remember(const Sequence& sequence) {
  std::vector<Nodes::iterator> path;
  path.reserve(pages_for(sequence.size()));
  while (path.size() < pages_for(sequence.size())) {
    Key key = key_after(path, sequence.tokens());
    const Match match = best_match(key);
    if (match.tokens == key.second.size()) {
      path.push_back(match.node);
      continue;
    }
    // A page that was remembered before it had filled.
    if (match.tokens != 0 && match.tokens == match.node->first.second.size()) {
      erase(match.node);
    }
    path.push_back(insert(std::move(key), sequence.pages()[path.size()]));
  }
  mark_used(path);
}

void PrefixCache::restore(Sequence& sequence, std::span<const TokenId> tokens) {
  std::vector<Nodes::iterator> path;
  std::vector<int32_t> pages;
  size_t known = 0;
  while (known == path.size() * ir::page_positions) {
    const Match match = best_match(key_after(path, tokens));
    if (match.tokens == 0) {
      break;
    }
    path.push_back(match.node);
    pages.push_back(match.node->second.page);
    known += match.tokens;
  }
  mark_used(path);
  sequence.share(tokens.first(known), std::move(pages));
}

bool PrefixCache::evict() {
  if (nodes_.empty()) {
    return false;
  }
  erase(nodes_.find(*oldest_first_.front()));
  return true;
}

PrefixCache::Key PrefixCache::key_after(std::span<const Nodes::iterator> path,
                                        std::span<const TokenId> tokens) {
  tokens = tokens.subspan(path.size() * ir::page_positions);
  tokens = tokens.first(std::min(tokens.size(), ir::page_positions));
  return {path.empty() ? -1 : path.back()->second.page, {tokens.begin(), tokens.end()}};
}

// In sorted order, the key that shares the most with this one is next to it.
PrefixCache::Match PrefixCache::best_match(const Key& key) {
  const auto match_with = [&](Nodes::iterator node) {
    const bool is_sibling = node != nodes_.end() && node->first.first == key.first;
    return Match{node, is_sibling ? common_prefix(node->first.second, key.second) : 0};
  };
  const auto next = nodes_.lower_bound(key);
  const Match after = match_with(next);
  const Match before = next == nodes_.begin() ? Match{} : match_with(std::prev(next));
  return before.tokens > after.tokens ? before : after;
}

// It goes in as the oldest, which keeps the order of ages if remember() ends early.
PrefixCache::Nodes::iterator PrefixCache::insert(Key key, int32_t page) {
  std::list<const Key*> age(1);
  const auto node = nodes_.emplace(std::move(key), Node{page, age.begin()}).first;
  age.front() = &node->first;
  oldest_first_.splice(oldest_first_.begin(), age);
  kv_.set_cached(page, true);
  return node;
}

void PrefixCache::erase(Nodes::iterator node) {
  kv_.set_cached(node->second.page, false);
  oldest_first_.erase(node->second.age);
  nodes_.erase(node);
}

void PrefixCache::mark_used(std::span<const Nodes::iterator> path) {
  std::for_each(path.rbegin(), path.rend(), [&](Nodes::iterator node) {
    oldest_first_.splice(oldest_first_.end(), oldest_first_, node->second.age);
  });
}

}  // namespace idaten::llm
