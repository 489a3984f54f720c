// The KV cache's pages. Memory is taken as they are needed, so there is no size to set.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "platform/memory.h"

namespace idaten::llm {

class KvPool {
 public:
  explicit KvPool(size_t page_bytes) : page_bytes_(page_bytes) {}

  // Returns an index into pages(). Throws OutOfMemory.
  int32_t acquire();
  void release(int32_t page) { free_.push_back(page); }

  // Valid until the next acquire().
  std::span<std::byte* const> pages() const { return pages_; }
  size_t bytes_in_use() const { return (pages_.size() - free_.size()) * page_bytes_; }

 private:
  size_t page_bytes_;
  std::vector<platform::Buffer> slabs_;
  std::vector<std::byte*> pages_;
  std::vector<int32_t> free_;
};

}  // namespace idaten::llm
