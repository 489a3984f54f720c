// Finds the elements of a list by key, without a copy of the keys or an allocation for each.
#pragma once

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
  explicit ListIndex(std::span<const Element> list)
      : list_(list), slots_(std::bit_ceil(2 * list.size() + 1), vacant) {
    for (size_t position = 0; position < list.size(); ++position) {
      slots_[slot_for(key_of(list[position]))] = static_cast<int32_t>(position);
    }
  }

  std::optional<int32_t> find(Key key) const {
    const int32_t position = slots_[slot_for(key)];
    return position == vacant ? std::nullopt : std::optional(position);
  }

 private:
  static constexpr int32_t vacant = -1;

  size_t slot_for(Key key) const {
    // std::hash leaves integers as they are; the product spreads them.
    const uint64_t hash = std::hash<Key>{}(key)*uint64_t{0x9e3779b97f4a7c15};
    const size_t mask = slots_.size() - 1;
    auto slot = static_cast<size_t>(hash >> 32) & mask;
    while (slots_[slot] != vacant && key_of(list_[slots_[slot]]) != key) {
      slot = (slot + 1) & mask;
    }
    return slot;
  }

  std::span<const Element> list_;
  std::vector<int32_t> slots_;
};

inline std::string_view view_of(const std::string& spelling) {
  return spelling;
}

// From a spelling to its token id.
using SpellingIndex = ListIndex<std::string, std::string_view, view_of>;

}  // namespace idaten::text
