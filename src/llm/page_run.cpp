#include "llm/page_run.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ir/operators/decoding.h"

namespace idaten::llm {

size_t pages_for(size_t tokens) {
  return divide_up(tokens, ir::page_positions);
}

void PageRun::list(std::span<int32_t> row) const {
  std::ranges::transform(pages_, std::fill_n(row.begin(), begin_, -1), &Page::id);
}

PageRun PageRun::share(size_t first, size_t last, Holder holder) const {
  PageRun part(*pool_);
  part.begin_ = std::max(first, begin_);
  while (part.end() < last) {
    part.pages_.emplace_back(*pool_, (*this)[part.end()], holder);
  }
  return part;
}

void PageRun::release_before(size_t page) {
  if (page > begin_) {
    pages_.erase(pages_.begin(), pages_.begin() + static_cast<ptrdiff_t>(page - begin_));
    begin_ = page;
  }
}

void PageRun::release_from(size_t page) {
  while (!pages_.empty() && end() > page) {
    pages_.pop_back();
  }
  begin_ = std::min(begin_, page);
}

bool PageRun::ends_in_shared_page(size_t size) const {
  return size % ir::page_positions != 0 && pool_->is_shared((*this)[size / ir::page_positions]);
}

size_t PageRun::pages_to_add(size_t size, size_t count) const {
  const size_t needed = pages_for(size + count);
  return needed - std::min(end(), needed) + (ends_in_shared_page(size) ? 1 : 0);
}

void PageRun::reserve(size_t size, size_t count) {
  if (ends_in_shared_page(size)) {
    Page& last = pages_[size / ir::page_positions - begin_];
    last = last.copy();
  }
  while (end() < pages_for(size + count)) {
    pages_.emplace_back(*pool_);
  }
}

void PageRun::settle(size_t size, size_t count) const {
  const size_t old_end = pages_for(size);
  if (const size_t new_end = pages_for(size + count); new_end != old_end) {
    // The pages that this pass has started, and the one before them, which is now full.
    for (size_t page = std::max(old_end, begin_ + 1) - 1; page < new_end; ++page) {
      pool_->settle((*this)[page]);
    }
  }
}

}  // namespace idaten::llm
