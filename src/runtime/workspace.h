// The memory for intermediate values: an arena for each group of workers, on the group's node.
// Executions that share a workspace take turns, and it is as large as the largest of their needs.
#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <optional>
#include <span>

#include "platform/memory.h"

namespace idaten::runtime {

struct Arena {
  size_t group;
  std::optional<unsigned> node;
  size_t bytes;
  std::byte* start = nullptr;  // Set by the workspace.
};

class Workspace {
 public:
  size_t bytes() const;

  // Gives the memory back. The next invoke takes what it needs again.
  void release();

  // Finds room for the arenas, and calls use() while no one else has it.
  template <typename Use>
  void with(std::span<Arena> arenas, const Use& use) {
    const std::lock_guard lock(turn_);
    for (Arena& arena : arenas) {
      arena.start = room_for(arena);
    }
    use();
  }

 private:
  std::byte* room_for(const Arena& arena);

  mutable std::mutex turn_;
  std::map<std::pair<size_t, std::optional<unsigned>>, platform::Buffer> buffers_;
};

}  // namespace idaten::runtime
