// Packed weights that several programs share.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "platform/memory.h"

namespace idaten::lowering {

// Weights are matched by their packed bytes, so it does not matter where a program read them. They
// are freed with the last program that uses them. Safe to use from several threads.
class WeightsCache {
 public:
  // Returns a buffer with the same contents: an earlier one if there is one, else this one.
  std::shared_ptr<const platform::Buffer> intern(platform::Buffer packed);

  // Of the weights that are in use.
  size_t bytes() const;

 private:
  mutable std::mutex mutex_;
  std::unordered_multimap<size_t, std::weak_ptr<const platform::Buffer>> by_hash_;
};

}  // namespace idaten::lowering
