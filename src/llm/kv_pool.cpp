#include "llm/kv_pool.h"

#include "base/arithmetic.h"

namespace idaten::llm {

KvPool::KvPool(std::span<const Part> parts) {
  for (const Part& part : parts) {
    page_bytes_ += part.bytes;
    shards_.push_back({part});
  }
}

int32_t KvPool::acquire() {
  if (free_.empty()) {
    grow();
  }
  const int32_t page = free_.back();
  free_.pop_back();
  return page;
}

void KvPool::settle(int32_t page) const {
  for (const Shard& shard : shards_) {
    platform::settle({shard.pages[page], shard.part.bytes}, shard.part.node);
  }
}

void KvPool::grow() {
  // Slabs let small pages share huge ones. Only what is touched becomes resident.
  constexpr size_t slab_bytes = size_t{32} << 20;
  const size_t count = divide_up(slab_bytes, page_bytes_);
  platform::require_memory(count * page_bytes_, "more of the KV cache");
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
  for (size_t index = 1; index <= count; ++index) {
    free_.push_back(static_cast<int32_t>(pages(0).size() - index));
  }
}

}  // namespace idaten::llm
