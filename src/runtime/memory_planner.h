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

// Places the largest first, each into the smallest gap that holds it.
MemoryPlan plan_memory(std::span<const Lifetime> buffers);

}  // namespace idaten::runtime
