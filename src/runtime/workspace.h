// The memory for intermediate values. Executions that share one take turns, and it is as large as
// the largest of their needs.
#pragma once

#include <cstddef>
#include <mutex>

#include "platform/memory.h"

namespace idaten::runtime {

class Workspace {
 public:
  size_t bytes() const {
    const std::lock_guard lock(turn_);
    return buffer_.size();
  }

  // Gives the memory back. The next invoke takes what it needs again.
  void release() {
    const std::lock_guard lock(turn_);
    buffer_ = {};
  }

  // Calls use(start) with at least this many bytes, while no one else has them.
  template <typename Use>
  void with(size_t bytes, const Use& use) {
    const std::lock_guard lock(turn_);
    if (bytes > buffer_.size()) {
      buffer_ = {};
      platform::require_memory(bytes, "the workspace");
      buffer_ = platform::Buffer(bytes);
    }
    use(buffer_.data());
  }

 private:
  mutable std::mutex turn_;
  platform::Buffer buffer_;
};

}  // namespace idaten::runtime
