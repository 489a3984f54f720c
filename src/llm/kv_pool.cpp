#include "llm/kv_pool.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"

namespace idaten::llm {

KvPool::KvPool(std::span<const Part> parts, size_t least_page_bytes) {
  for (const Part& part : parts) {
    page_bytes_ += part.bytes;
    shards_.push_back({part});
  }
  page_bytes_ = std::max(page_bytes_, least_page_bytes);
}

int32_t KvPool::acquire() {
  if (free_.empty()) {
    grow();
  }
  const int32_t page = free_.back();
  if (!uses_[page].was_acquired) {
    record({Change::FirstUse, page});
    untouched_.push_back(page);
    uses_[page].was_acquired = true;
  }
  free_.pop_back();
  share(page);
  return page;
}

int32_t KvPool::acquire_copy(int32_t original) {
  const int32_t page = acquire();
  try {
    copy(original, page);
  } catch (...) {
    release(page);
    throw;
  }
  return page;
}

void KvPool::copy(int32_t original, int32_t page) {
  record({Change::Copy, page, original});
  std::erase(untouched_, page);
  for (const Shard& shard : shards_) {
    std::copy_n(shard.pages[original], shard.part.bytes, shard.pages[page]);
  }
}

bool KvPool::try_to_have_free(size_t count) {
  try {
    // A slab takes memory only as it is written to, so any number would pass one by one.
    const size_t missing = count - std::min(count, free_.size());
    platform::require_memory(checked_multiply(missing, page_bytes_), "more of the KV cache");
    while (free_.size() < count) {
      grow();
    }
    return true;
  } catch (const Error&) {
    return false;
  }
}

void KvPool::share(int32_t page, Holder holder) {
  if (holder == Holder::Cache) {
    ++uses_[page].caches;
  } else if (uses_[page].sequences++ == 0) {
    ++active_pages_;
  }
}

void KvPool::release(int32_t page, Holder holder) {
  Use& use = uses_[page];
  if (holder == Holder::Cache) {
    --use.caches;
  } else if (--use.sequences == 0) {
    --active_pages_;
  }
  if (use.sequences + use.caches == 0) {
    free_.push_back(page);
  }
}

std::vector<std::span<std::byte>> KvPool::take_untouched() {
  std::vector<std::span<std::byte>> parts;
  for (const int32_t page : std::exchange(untouched_, {})) {
    for (const Shard& shard : shards_) {
      parts.emplace_back(shard.pages[page], shard.part.bytes);
    }
  }
  return parts;
}

void KvPool::settle(int32_t page) const {
  record({Change::Settle, page});
  for (const Shard& shard : shards_) {
    platform::settle({shard.pages[page], shard.part.bytes}, shard.part.node);
  }
}

void KvPool::settle_once(int32_t page) {
  if (!std::exchange(uses_[page].is_settled, true)) {
    settle(page);
  }
}

void KvPool::record(const Change& change) const {
  if (changes_ != nullptr) {
    changes_->push_back(change);
  }
}

void KvPool::replay(const Change& change) {
  while (pages(0).size() <= static_cast<size_t>(change.page)) {
    grow();
  }
  switch (change.kind) {
    case Change::FirstUse:
      untouched_.push_back(change.page);
      break;
    case Change::Copy:
      copy(change.original, change.page);
      break;
    case Change::Settle:
      settle(change.page);
      break;
  }
}

void KvPool::grow() {
  // Slabs let small pages share huge ones. Only what is touched becomes resident.
  constexpr size_t slab_bytes = size_t{32} << 20;
  constexpr size_t empty_pages = 256;
  const size_t count = page_bytes_ == 0 ? empty_pages : divide_up(slab_bytes, page_bytes_);
  platform::require_memory(count * page_bytes_, "more of the KV cache");
  uses_.resize(pages(0).size() + count);
  free_.reserve(uses_.capacity());  // So that releasing a page never allocates.
  // All are taken before any is used, so that a failure leaves the shards with equally many pages.
  std::vector<platform::Buffer> fresh;
  fresh.reserve(shards_.size());
  for (const Shard& shard : shards_) {
    fresh.emplace_back(count * shard.part.bytes, shard.part.node);
  }
  for (size_t index = 0; index < shards_.size(); ++index) {
    Shard& shard = shards_[index];
    std::byte* slab = shard.slabs.emplace_back(std::move(fresh[index])).data();
    for (size_t page = 0; page < count; ++page) {
      shard.pages.push_back(slab + page * shard.part.bytes);
    }
  }
  // Below those that have been used, which are resident already.
  free_.insert(free_.begin(), count, 0);
  for (size_t index = 0; index < count; ++index) {
    free_[index] = static_cast<int32_t>(pages(0).size() - 1 - index);
  }
}

Page& Page::operator=(Page&& other) noexcept {
  std::swap(pool_, other.pool_);
  std::swap(id_, other.id_);
  std::swap(holder_, other.holder_);
  return *this;
}

Page::~Page() {
  if (pool_ != nullptr) {
    pool_->release(id_, holder_);
  }
}

Page Page::copy() const {
  Page fresh;
  fresh.id_ = pool_->acquire_copy(id_);
  fresh.pool_ = pool_;
  return fresh;
}

}  // namespace idaten::llm
