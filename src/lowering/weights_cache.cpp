#include "lowering/weights_cache.h"

#include <string_view>

namespace idaten::lowering {
namespace {

std::string_view contents(const platform::Buffer& buffer) {
  return {reinterpret_cast<const char*>(buffer.data()), buffer.size()};
}

}  // namespace

std::shared_ptr<const platform::Buffer> WeightsCache::intern(platform::Buffer packed,
                                                             std::optional<unsigned> node) {
  const Key key = {std::hash<std::string_view>()(contents(packed)), node};
  const std::lock_guard lock(mutex_);
  for (auto [entry, end] = entries_.equal_range(key); entry != end;) {
    auto earlier = entry->second.lock();
    if (earlier && contents(*earlier) == contents(packed)) {
      return earlier;
    }
    entry = earlier ? std::next(entry) : entries_.erase(entry);
  }
  auto added = std::make_shared<const platform::Buffer>(std::move(packed));
  entries_.emplace(key, added);
  return added;
}

size_t WeightsCache::bytes() const {
  const std::lock_guard lock(mutex_);
  size_t total = 0;
  for (const auto& [key, entry] : entries_) {
    if (const auto buffer = entry.lock()) {
      total += buffer->size();
    }
  }
  return total;
}

}  // namespace idaten::lowering
