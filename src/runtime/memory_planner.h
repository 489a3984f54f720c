// Fits buffers into one arena, sharing bytes between those that are never in use together.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace idaten::runtime {

struct Lifetime {
  size_t bytes;
  size_t first_step;
  size_t last_step;
};

struct MemoryPlan {
  std::vector<size_t> offsets;  // Aligned to a cache line.
  size_t bytes = 0;
};

// What is in use at each step, up to the last that uses anything. No plan is below its maximum.
std::vector<size_t> live_bytes(std::span<const Lifetime> buffers);

// Places the largest first, each into the smallest gap that holds it. While that is more than 5%
// above the bound, it tries a few other orders.
//
// If it takes no more room, a buffer goes in the middle of a larger one whose bytes it reuses.
// Workers take a tensor's rows in order, so each half then stays with the same cores, and a store
// need not wait for another chiplet to give up the line.
MemoryPlan plan_memory(std::span<const Lifetime> buffers);

}  // namespace idaten::runtime
