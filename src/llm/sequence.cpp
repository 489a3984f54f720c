#include "llm/sequence.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "ir/operators/decoding.h"

namespace idaten::llm {

size_t pages_for(size_t tokens) {
  return divide_up(tokens, ir::page_positions);
}

size_t common_prefix(std::span<const TokenId> first, std::span<const TokenId> second) {
  return std::ranges::mismatch(first, second).in1 - first.begin();
}

size_t Sequence::reusable(std::span<const TokenId> tokens) const {
  return common_prefix(tokens_, tokens.first(tokens.empty() ? 0 : tokens.size() - 1));
}

void Sequence::truncate(size_t size) {
  tokens_.resize(std::min(size, tokens_.size()));
  for (; pages_.size() > pages_for(tokens_.size()); pages_.pop_back()) {
    kv_.release(pages_.back());
  }
}

void Sequence::share(std::span<const TokenId> tokens, std::vector<int32_t> pages) {
  truncate(0);
  tokens_.assign(tokens.begin(), tokens.end());
  pages_ = std::move(pages);
  for (const int32_t page : pages_) {
    kv_.share(page);
  }
}

bool Sequence::ends_in_shared_page() const {
  return size() % ir::page_positions != 0 && kv_.is_shared(pages_[size() / ir::page_positions]);
}

size_t Sequence::pages_to_add(size_t count) const {
  const size_t held = std::min(pages_.size(), pages_for(size() + count));
  return pages_for(size() + count) - held + (ends_in_shared_page() ? 1 : 0);
}

void Sequence::reserve(size_t count) {
  if (ends_in_shared_page()) {
    int32_t& last = pages_[size() / ir::page_positions];
    kv_.release(std::exchange(last, kv_.acquire_copy(last)));
  }
  while (pages_.size() < pages_for(size() + count)) {
    pages_.push_back(kv_.acquire());
  }
}

void Sequence::extend(std::span<const TokenId> tokens) {
  const size_t old_pages = pages_for(size());
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
  if (const size_t pages = pages_for(size()); pages != old_pages) {
    // The pages that this pass has started, and the one before them, which is now full.
    for (size_t page = std::max<size_t>(old_pages, 1) - 1; page < pages; ++page) {
      kv_.settle(pages_[page]);
    }
  }
}

}  // namespace idaten::llm
