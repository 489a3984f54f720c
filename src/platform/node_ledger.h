// How much memory may still be bound strictly to a NUMA node.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "platform/resource_limits.h"

namespace idaten::platform {

// The system counts a buffer only once it is touched, so several could each be promised the same
// free memory. Hence all promises together must also fit in what was available before the first.
class NodeLedger {
 public:
  bool promise(uint64_t bytes, NodeMemory now) {
    // For the kernel's watermarks, and for what the process allocates in other ways.
    const uint64_t margin = now.total_bytes / 16;
    if (promised_ == 0) {
      available_at_first_ = now.available_bytes;
    }
    const uint64_t all = promised_ += bytes;
    const bool fits = bytes + margin <= now.available_bytes &&
                      all + margin <= std::max(available_at_first_.load(), now.available_bytes);
    if (!fits) {
      release(bytes);
    }
    return fits;
  }

  void release(uint64_t bytes) { promised_ -= bytes; }

 private:
  std::atomic<uint64_t> promised_ = 0;
  std::atomic<uint64_t> available_at_first_ = 0;
};

}  // namespace idaten::platform
