#include "llm/sequence.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ir/operators/decoding.h"

namespace idaten::llm {
namespace {

size_t pages_for(size_t tokens) {
  return divide_up(tokens, ir::page_positions);
}

}  // namespace

size_t Sequence::reusable(std::span<const TokenId> tokens) const {
  const auto before_last = tokens.first(tokens.empty() ? 0 : tokens.size() - 1);
  return std::ranges::mismatch(tokens_, before_last).in1 - tokens_.begin();
}

void Sequence::truncate(size_t size) {
  tokens_.resize(std::min(size, tokens_.size()));
  for (; pages_.size() > pages_for(tokens_.size()); pages_.pop_back()) {
    kv_.release(pages_.back());
  }
}

void Sequence::reserve(size_t count) {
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
