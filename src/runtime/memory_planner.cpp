#include "runtime/memory_planner.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <optional>

#include "base/arithmetic.h"
#include "runtime/occupancy.h"

namespace idaten::runtime {
namespace {

constexpr size_t alignment = 64;
constexpr size_t worth_improving = size_t{64} << 10;
constexpr size_t attempts = 12;
constexpr size_t usual_hosts = 8;

size_t steps_of(std::span<const Lifetime> buffers) {
  return buffers.empty() ? 0 : std::ranges::max(buffers, {}, &Lifetime::last_step).last_step + 1;
}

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

// A free place in the middle of one of the hosts.
std::optional<size_t> centred_offset(const std::vector<Extent>& hosts,
                                     const std::vector<Extent>& taken, size_t bytes) {
  for (const Extent& host : hosts) {
    const size_t offset = host.begin + (host.end - host.begin - bytes) / 2 / alignment * alignment;
    if (std::ranges::all_of(taken, [&](const Extent& extent) {
          return extent.end <= offset || extent.begin >= offset + bytes;
        })) {
      return offset;
    }
  }
  return std::nullopt;
}

// The first `most_hosts` buffers that get places of their own offer their middles to later ones,
// which must be no larger.
MemoryPlan place_in_order(std::span<const Lifetime> buffers, std::span<const size_t> order,
                          size_t most_hosts = 0) {
  MemoryPlan plan = {std::vector<size_t>(buffers.size())};
  Occupancy in_use(steps_of(buffers));
  std::vector<Extent> taken;
  std::vector<Extent> hosts;
  for (const size_t id : order) {
    const Lifetime& buffer = buffers[id];
    const Extent life = {buffer.first_step, buffer.last_step + 1};
    in_use.find(life, taken);
    const size_t bytes = checked_add(buffer.bytes, alignment - 1) / alignment * alignment;
    const std::optional<size_t> centred = centred_offset(hosts, taken, bytes);
    const size_t offset = centred ? *centred : best_offset(taken, bytes);
    if (!centred && hosts.size() < most_hosts) {
      hosts.push_back({offset, offset + bytes});
    }
    plan.offsets[id] = offset;
    plan.bytes = std::max(plan.bytes, checked_add(offset, bytes));
    in_use.add(life, {offset, offset + bytes});
  }
  return plan;
}

}  // namespace

std::vector<size_t> live_bytes(std::span<const Lifetime> buffers) {
  // First the changes, which may wrap around.
  std::vector<size_t> live(steps_of(buffers) + 1);
  for (const Lifetime& buffer : buffers) {
    live[buffer.first_step] += buffer.bytes;
    live[buffer.last_step + 1] -= buffer.bytes;
  }
  live.pop_back();
  std::partial_sum(live.begin(), live.end(), live.begin());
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

  const MemoryPlan centred = place_in_order(buffers, order, usual_hosts);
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
  return centred.bytes <= best.bytes ? centred : best;
}

}  // namespace idaten::runtime
