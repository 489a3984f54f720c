// The KV cache's pages. Memory is taken as they are needed, so there is no size to set.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "platform/memory.h"

namespace idaten::llm {

class KvPool {
 public:
  // What one shard keeps of every page, and where.
  struct Part {
    size_t bytes;
    std::optional<unsigned> node;
  };

  explicit KvPool(std::span<const Part> parts);

  // Returns an index into pages(). Throws OutOfMemory.
  int32_t acquire();
  void release(int32_t page) { free_.push_back(page); }

  // For a page that has been written to: see platform::settle().
  void settle(int32_t page) const;

  // A shard's part of each page. Valid until the next acquire().
  std::span<std::byte* const> pages(size_t shard) const { return shards_[shard].pages; }
  std::span<const platform::Buffer> slabs(size_t shard) const { return shards_[shard].slabs; }
  size_t bytes_in_use() const { return (pages(0).size() - free_.size()) * page_bytes_; }

 private:
  struct Shard {
    Part part;
    std::vector<platform::Buffer> slabs;
    std::vector<std::byte*> pages;
  };

  void grow();

  size_t page_bytes_ = 0;
  std::vector<Shard> shards_;
  std::vector<int32_t> free_;
};

}  // namespace idaten::llm
