#include "runtime/memory_planner.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/arithmetic.h"

namespace idaten::runtime {
namespace {

constexpr size_t alignment = 64;
constexpr size_t worth_improving = size_t{64} << 10;
constexpr size_t attempts = 12;

struct Extent {
  size_t begin;
  size_t end;
};

// `taken` is sorted by its beginnings, and its extents may overlap each other.
size_t best_offset(const std::vector<Extent>& taken, size_t bytes) {
  size_t best = 0;
  size_t best_gap = std::numeric_limits<size_t>::max();
  size_t free_from = 0;
  for (const Extent& extent : taken) {
    const size_t gap = extent.begin - std::min(extent.begin, free_from);
    if (gap >= bytes && gap < best_gap) {
      best = free_from;
      best_gap = gap;
    }
    free_from = std::max(free_from, extent.end);
  }
  return best_gap == std::numeric_limits<size_t>::max() ? free_from : best;
}

MemoryPlan place_in_order(std::span<const Lifetime> buffers, std::span<const size_t> order) {
  MemoryPlan plan = {std::vector<size_t>(buffers.size())};
  // The extents in use at each step, so that a buffer meets only those it overlaps in time.
  std::vector<std::vector<Extent>> in_use;
  std::vector<Extent> taken;
  for (const size_t id : order) {
    const Lifetime& buffer = buffers[id];
    in_use.resize(std::max(in_use.size(), buffer.last_step + 1));
    const auto life = std::span(in_use).first(buffer.last_step + 1).subspan(buffer.first_step);
    taken.clear();
    for (const std::vector<Extent>& extents : life) {
      taken.insert(taken.end(), extents.begin(), extents.end());
    }
    std::ranges::sort(taken, {}, &Extent::begin);

    const size_t bytes = checked_add(buffer.bytes, alignment - 1) / alignment * alignment;
    const size_t offset = best_offset(taken, bytes);
    plan.offsets[id] = offset;
    plan.bytes = std::max(plan.bytes, checked_add(offset, bytes));
    for (std::vector<Extent>& extents : life) {
      extents.push_back({offset, offset + bytes});
    }
  }
  return plan;
}

}  // namespace

std::vector<size_t> live_bytes(std::span<const Lifetime> buffers) {
  std::vector<size_t> live;
  for (const Lifetime& buffer : buffers) {
    live.resize(std::max(live.size(), buffer.last_step + 1));
    for (size_t step = buffer.first_step; step <= buffer.last_step; ++step) {
      live[step] += buffer.bytes;
    }
  }
  return live;
}

MemoryPlan plan_memory(std::span<const Lifetime> buffers) {
  std::vector<size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t id) { return buffers[id].bytes; });
  MemoryPlan best = place_in_order(buffers, order);
  if (best.bytes < worth_improving) {
    return best;
  }

  const size_t least = std::ranges::max(live_bytes(buffers));
  const size_t enough = least + least / 20;
  MemoryPlan plan = best;
  for (size_t attempt = 0; attempt < attempts && best.bytes > enough; ++attempt) {
    // The buffers that stuck out choose first the next time.
    std::ranges::stable_partition(
        order, [&](size_t id) { return plan.offsets[id] + buffers[id].bytes > enough; });
    plan = place_in_order(buffers, order);
    if (plan.bytes < best.bytes) {
      best = plan;
    }
  }
  return best;
}

}  // namespace idaten::runtime
