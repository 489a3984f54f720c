#include "runtime/workspace.h"

#include "base/error.h"

namespace idaten::runtime {

Workspace::Turn::Turn(const Workspace& workspace) : workspace_(workspace) {
  if (workspace.holder_.load(std::memory_order_relaxed) == std::this_thread::get_id()) {
    fail(ErrorCode::Busy, "the workspace is in use by a run that this thread has not finished");
  }
  workspace.mutex_.lock();
  workspace.holder_.store(std::this_thread::get_id(), std::memory_order_relaxed);
}

Workspace::Turn::~Turn() {
  workspace_.holder_.store({}, std::memory_order_relaxed);
  workspace_.mutex_.unlock();
}

size_t Workspace::bytes() const {
  const Turn turn(*this);
  size_t total = 0;
  for (const auto& [owner, buffer] : buffers_) {
    total += buffer.size();
  }
  return total;
}

void Workspace::release() {
  const Turn turn(*this);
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
