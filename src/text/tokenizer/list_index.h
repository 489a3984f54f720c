// Finds the elements of a list by key, without a copy of the keys or an allocation for each.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace idaten::text {

// An open-addressed table of positions in a list, which must outlive it and stay as it is.
// Among elements with the same key, the last is found.
template <typename Element, typename Key, Key (*key_of)(const Element&)>
class ListIndex {
 public:
  // A vocabulary outgrows the caches. This many keys at a time wait for memory together.
  static constexpr size_t batch = 96;

  explicit ListIndex(std::span<const Element> list)
      : list_(list),
        slots_(std::bit_ceil(2 * list.size() + 1), vacant),
        mask_(static_cast<uint32_t>(slots_.size() - 1)) {
    std::array<uint32_t, batch> hashes;
    for (size_t first = 0; first < list.size(); first += batch) {
      const std::span<const Element> part =
          list.subspan(first, std::min(batch, list.size() - first));
      for (size_t index = 0; index < part.size(); ++index) {
        hashes[index] = hash_and_prefetch(key_of(part[index]));
      }
      for (size_t index = 0; index < part.size(); ++index) {
        slots_[slot_for(key_of(part[index]), hashes[index])] =
            (hashes[index] & ~mask_) | static_cast<uint32_t>(first + index);
      }
    }
  }

  std::optional<int32_t> find(Key key) const { return find(key, hash_of(key)); }

  // Of at most `batch` keys.
  void find_each(std::span<const Key> keys, std::span<std::optional<int32_t>> found) const {
    std::array<uint32_t, batch> hashes;
    for (size_t index = 0; index < keys.size(); ++index) {
      hashes[index] = hash_and_prefetch(keys[index]);
    }
    for (size_t index = 0; index < keys.size(); ++index) {
      if (const uint32_t entry = slots_[next_candidate(hashes[index], hashes[index])];
          entry != vacant) {
        const auto bytes = std::as_bytes(list_.subspan(entry & mask_, 1));
        __builtin_prefetch(&bytes.front());
        __builtin_prefetch(&bytes.back());  // It may lie in the next cache line.
      }
    }
    for (size_t index = 0; index < keys.size(); ++index) {
      found[index] = find(keys[index], hashes[index]);
    }
  }

 private:
  // Any other slot has a position under the mask. Above it are those bits of the key's hash, so
  // that hardly any other element is looked at.
  static constexpr uint32_t vacant = UINT32_MAX;

  // std::hash leaves integers as they are; the product spreads them.
  static uint32_t hash_of(Key key) {
    return static_cast<uint32_t>(std::hash<Key>{}(key)*uint64_t{0x9e3779b97f4a7c15} >> 32);
  }

  uint32_t hash_and_prefetch(Key key) const {
    const uint32_t hash = hash_of(key);
    __builtin_prefetch(&slots_[hash & mask_]);
    return hash;
  }

  // The first slot from `slot` on that is vacant or agrees with the hash.
  uint32_t next_candidate(uint32_t slot, uint32_t hash) const {
    while (slots_[slot & mask_] != vacant && (slots_[slot & mask_] ^ hash) > mask_) {
      ++slot;
    }
    return slot & mask_;
  }

  uint32_t slot_for(Key key, uint32_t hash) const {
    uint32_t slot = next_candidate(hash, hash);
    while (slots_[slot] != vacant && key_of(list_[slots_[slot] & mask_]) != key) {
      slot = next_candidate(slot + 1, hash);
    }
    return slot;
  }

  std::optional<int32_t> find(Key key, uint32_t hash) const {
    const uint32_t entry = slots_[slot_for(key, hash)];
    return entry == vacant ? std::nullopt : std::optional(static_cast<int32_t>(entry & mask_));
  }

  std::span<const Element> list_;
  std::vector<uint32_t> slots_;
  uint32_t mask_;
};

inline std::string_view view_of(const std::string& spelling) {
  return spelling;
}

// From a spelling to its token id.
using SpellingIndex = ListIndex<std::string, std::string_view, view_of>;

}  // namespace idaten::text
