// Consecutive pages of one sequence's keys and values.
#pragma once

#include <span>
#include <vector>

#include "llm/kv_pool.h"

namespace idaten::llm {

size_t pages_for(size_t tokens);

// Pages are counted from the sequence's start, whether or not the first ones are still held. They
// may be shared with others, and one is copied before it is written to.
class PageRun {
 public:
  explicit PageRun(KvPool& pool) : pool_(&pool) {}

  size_t begin() const { return begin_; }
  size_t end() const { return begin_ + pages_.size(); }
  // The number that the pool knows it by.
  int32_t operator[](size_t page) const { return pages_[page - begin_].id(); }
  // Fills a row of a page table, up to end().
  void list(std::span<int32_t> row) const;

  PageRun share(size_t first, size_t last, Holder holder) const;
  void append_shared(int32_t id) { pages_.emplace_back(*pool_, id, Holder::Sequence); }
  void release_before(size_t page);
  void release_from(size_t page);

  // Before a pass that adds `count` positions to `size`: takes the pages to write to.
  void reserve(size_t size, size_t count);
  // How many that would take.
  size_t pages_to_add(size_t size, size_t count) const;
  // After that pass.
  void settle(size_t size, size_t count) const;

 private:
  bool ends_in_shared_page(size_t size) const;

  KvPool* pool_;
  size_t begin_ = 0;
  std::vector<Page> pages_;
};

}  // namespace idaten::llm
