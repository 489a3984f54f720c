// The pages of one kind. Memory is taken as they are needed, so there is no size to set.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "platform/memory.h"

namespace idaten::llm {

enum class Holder { Sequence, Cache };

class KvPool {
 public:
  // What one shard keeps of every page, and where.
  struct Part {
    size_t bytes;
    std::optional<unsigned> node;
  };

  // What a pool on another rank must do to keep in step.
  struct Change {
    enum Kind : int32_t { FirstUse, Copy, Settle } kind;
    int32_t page;
    int32_t original = 0;  // Of a copy.
  };

  // A page counts as `least_page_bytes` if its parts come to less, as when other ranks have more.
  explicit KvPool(std::span<const Part> parts, size_t least_page_bytes = 0);

  // Returns an index into pages(). Throws OutOfMemory.
  int32_t acquire();
  int32_t acquire_copy(int32_t original);
  void copy(int32_t original, int32_t page);
  // Whether memory allows this many more pages, which acquire() then has ready.
  bool try_to_have_free(size_t count);

  // A page is free once every holder has released it. Acquiring one holds it for a sequence.
  void share(int32_t page, Holder holder = Holder::Sequence);
  void release(int32_t page, Holder holder = Holder::Sequence);
  // Whether one of its sequences must not write to it.
  bool is_shared(int32_t page) const { return uses_[page].sequences + uses_[page].caches > 1; }

  // The memory of the pages that were first acquired since the last call, and are still zero.
  std::vector<std::span<std::byte>> take_untouched();
  // For a page that has been written to: see platform::settle().
  void settle(int32_t page) const;
  // For one that has been written whole, and so is resident for good.
  void settle_once(int32_t page);

  // Changes are appended to this from now on, unless it is null.
  void record_in(std::vector<Change>* changes) { changes_ = changes; }
  // For a pool that does nothing else. Throws OutOfMemory.
  void replay(const Change& change);

  // A shard's part of each page. Valid until the next acquire().
  std::span<std::byte* const> pages(size_t shard) const { return shards_[shard].pages; }
  std::span<const platform::Buffer> slabs(size_t shard) const { return shards_[shard].slabs; }
  size_t page_bytes() const { return page_bytes_; }
  size_t pages_in_use() const { return pages(0).size() - free_.size(); }
  // Those that a sequence holds.
  size_t active_pages() const { return active_pages_; }
  size_t bytes_in_use() const { return pages_in_use() * page_bytes_; }

 private:
  struct Shard {
    Part part;
    std::vector<platform::Buffer> slabs;
    std::vector<std::byte*> pages;
  };

  struct Use {
    uint32_t sequences = 0;
    uint32_t caches = 0;
    bool was_acquired = false;
    bool is_settled = false;
  };

  void grow();
  void record(const Change& change) const;

  size_t page_bytes_ = 0;
  std::vector<Shard> shards_;
  std::vector<Use> uses_;
  std::vector<int32_t> free_;
  std::vector<int32_t> untouched_;
  size_t active_pages_ = 0;
  std::vector<Change>* changes_ = nullptr;
};

// One holder's use of a page.
class Page {
 public:
  // A fresh one. Throws OutOfMemory.
  explicit Page(KvPool& pool) : pool_(&pool), id_(pool.acquire()) {}
  Page(KvPool& pool, int32_t id, Holder holder) : pool_(&pool), id_(id), holder_(holder) {
    pool.share(id, holder);
  }
  Page(Page&& other) noexcept { *this = std::move(other); }
  Page& operator=(Page&& other) noexcept;
  ~Page();

  int32_t id() const { return id_; }
  // A fresh one with the same bytes.
  Page copy() const;

 private:
  Page() = default;

  KvPool* pool_ = nullptr;
  int32_t id_ = 0;
  Holder holder_ = Holder::Sequence;
};

}  // namespace idaten::llm
