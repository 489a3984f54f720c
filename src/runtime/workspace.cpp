#include "runtime/workspace.h"

namespace idaten::runtime {

size_t Workspace::bytes() const {
  const std::lock_guard lock(turn_);
  size_t total = 0;
  for (const auto& [owner, buffer] : buffers_) {
    total += buffer.size();
  }
  return total;
}

void Workspace::release() {
  const std::lock_guard lock(turn_);
  buffers_.clear();
}

std::byte* Workspace::room_for(const Arena& arena) {
  platform::Buffer& buffer = buffers_[{arena.group, arena.node}];
  if (arena.bytes > buffer.size()) {
    buffer = {};
    platform::require_memory(arena.bytes, "the workspace");
    buffer = platform::Buffer(arena.bytes, arena.node);
  }
  return buffer.data();
}

}  // namespace idaten::runtime
