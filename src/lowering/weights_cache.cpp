#include "lowering/weights_cache.h"

#include <string_view>

namespace idaten::lowering {
namespace {

std::string_view contents(const platform::Buffer& buffer) {
  return {reinterpret_cast<const char*>(buffer.data()), buffer.size()};
}

}  // namespace

std::shared_ptr<const platform::Buffer> WeightsCache::intern(platform::Buffer packed) {
  const size_t hash = std::hash<std::string_view>()(contents(packed));
  const std::lock_guard lock(mutex_);
  for (auto [entry, end] = by_hash_.equal_range(hash); entry != end;) {
    auto earlier = entry->second.lock();
    if (earlier && contents(*earlier) == contents(packed)) {
      return earlier;
    }
    entry = earlier ? std::next(entry) : by_hash_.erase(entry);
  }
  auto added = std::make_shared<const platform::Buffer>(std::move(packed));
  by_hash_.emplace(hash, added);
  return added;
}

size_t WeightsCache::bytes() const {
  const std::lock_guard lock(mutex_);
  size_t total = 0;
  for (const auto& [hash, entry] : by_hash_) {
    if (const auto buffer = entry.lock()) {
      total += buffer->size();
    }
  }
  return total;
}

}  // namespace idaten::lowering
