#include "llm/kv_pool.h"

#include "base/arithmetic.h"

namespace idaten::llm {

int32_t KvPool::acquire() {
  if (free_.empty()) {
    // Slabs let small pages share huge ones. Only what is touched becomes resident.
    constexpr size_t slab_bytes = size_t{32} << 20;
    const size_t count = divide_up(slab_bytes, page_bytes_);
    platform::require_memory(count * page_bytes_, "more of the KV cache");
    std::byte* slab = slabs_.emplace_back(count * page_bytes_).data();
    for (size_t index = 0; index < count; ++index) {
      pages_.push_back(slab + index * page_bytes_);
    }
    for (size_t index = 1; index <= count; ++index) {
      free_.push_back(static_cast<int32_t>(pages_.size() - index));
    }
  }
  const int32_t page = free_.back();
  free_.pop_back();
  return page;
}

}  // namespace idaten::llm
