// Packed weights that several programs share.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "platform/memory.h"

namespace idaten::lowering {

// Weights are matched by their packed bytes, so it does not matter where a program read them. They
// are freed with the last program that uses them. Safe to use from several threads.
class WeightsCache {
 public:
  // Returns a buffer with the same contents: an earlier one on the same node, else this one.
  std::shared_ptr<const platform::Buffer> intern(platform::Buffer packed,
                                                 std::optional<unsigned> node);

  // Of the weights that are in use.
  size_t bytes() const;

 private:
  using Key = std::pair<size_t, std::optional<unsigned>>;  // A hash and a node.

  mutable std::mutex mutex_;
  std::multimap<Key, std::weak_ptr<const platform::Buffer>> entries_;
};

}  // namespace idaten::lowering
