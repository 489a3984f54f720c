// The memory for intermediate values: an arena for each group of workers, on the group's node.
// Executions that share a workspace take turns, and it is as large as the largest of their needs.
#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <thread>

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
    const Turn turn(*this);
    for (Arena& arena : arenas) {
      arena.start = room_for(arena);
    }
    use();
  }

 private:
  // Throws Busy on the thread that has the turn, where a host's scheduler may start other work.
  class Turn {
   public:
    explicit Turn(const Workspace& workspace);
    ~Turn();
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

   private:
    const Workspace& workspace_;
  };

  std::byte* room_for(const Arena& arena);

  mutable std::mutex mutex_;
  mutable std::atomic<std::thread::id> holder_;
  std::map<std::pair<size_t, std::optional<unsigned>>, platform::Buffer> buffers_;
};

}  // namespace idaten::runtime
