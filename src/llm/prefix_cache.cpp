#include "llm/prefix_cache.h"

#include <algorithm>

#include "ir/operators/decoding.h"

namespace idaten::llm {

void PrefixCache::clear() {
  checkpoints_.clear();
  oldest_first_.clear();
  nodes_.clear();
}

void PrefixCache::remember(Sequence& sequence) {
  remember_checkpoints(sequence);
  remember_pages(sequence);
  if (kv_.needs_checkpoints()) {
    checkpoints_.remember(sequence, sequence.state());
  }
}

void PrefixCache::remember_checkpoints(Sequence& sequence) {
  const std::vector<Snapshot> taken = sequence.take_checkpoints();
  if (!taken.empty()) {
    remember_pages(sequence);
  }
  for (const Snapshot& checkpoint : taken) {
    checkpoints_.remember(sequence, checkpoint);
  }
}

void PrefixCache::remember_pages(const Sequence& sequence) {
  std::vector<Nodes::iterator> path;
  path.reserve(pages_for(sequence.size()));
  while (path.size() < pages_for(sequence.size())) {
    Key key = key_after(path, sequence.tokens(), {sequence.scope(), sequence.is_long()});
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

size_t PrefixCache::restore(Sequence& sequence, std::span<const TokenId> tokens) {
  const Realm realm = {sequence.scope(), kv_.is_long(tokens.size())};
  std::vector<Nodes::iterator> path;
  std::vector<int32_t> pages;
  size_t known = 0;
  while (known == path.size() * ir::page_positions) {
    const Match match = best_match(key_after(path, tokens.first(tokens.size() - 1), realm));
    if (match.tokens == 0) {
      break;
    }
    path.push_back(match.node);
    pages.push_back(match.node->second.page.id());
    known += match.tokens;
  }
  mark_used(path);
  if (!kv_.needs_checkpoints()) {
    sequence.share(tokens, known, pages, Snapshot(kv_));
  } else if (const auto [state, size] = checkpoints_.find(tokens.first(known), realm); size != 0) {
    sequence.share(tokens, size, pages, *state);
  } else {
    sequence.share(tokens, 0, {}, Snapshot(kv_));
  }
  return known;
}

bool PrefixCache::evict(PageKind kind) {
  if (kind != PageKind::Full) {
    return checkpoints_.evict();
  }
  if (nodes_.empty()) {
    return false;
  }
  erase(nodes_.find(*oldest_first_.front()));
  return true;
}

PrefixCache::Key PrefixCache::key_after(std::span<const Nodes::iterator> path,
                                        std::span<const TokenId> tokens, Realm realm) {
  tokens = tokens.subspan(path.size() * ir::page_positions);
  tokens = tokens.first(std::min(tokens.size(), ir::page_positions));
  return {{realm, path.empty() ? -1 : path.back()->second.page.id()},
          {tokens.begin(), tokens.end()}};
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
  const auto node = nodes_
                        .emplace(std::move(key),
                                 Node{Page(kv_[PageKind::Full], page, Holder::Cache), age.begin()})
                        .first;
  age.front() = &node->first;
  oldest_first_.splice(oldest_first_.begin(), age);
  return node;
}

void PrefixCache::erase(Nodes::iterator node) {
  oldest_first_.erase(node->second.age);
  nodes_.erase(node);
}

void PrefixCache::mark_used(std::span<const Nodes::iterator> path) {
  std::for_each(path.rbegin(), path.rend(), [&](Nodes::iterator node) {
    oldest_first_.splice(oldest_first_.end(), oldest_first_, node->second.age);
  });
}

}  // namespace idaten::llm
