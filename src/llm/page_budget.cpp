#include "llm/page_budget.h"

#include <algorithm>

#include "llm/page_run.h"

namespace idaten::llm {
namespace {

// Its own state, and checkpoints at the two ends of a turn.
constexpr size_t snapshots_per_sequence = 3;

// From 1 to `most`, for a test that passes up to some number.
template <typename Test>
size_t largest_passing(size_t most, const Test& passes) {
  size_t least = 1;
  while (least < most) {
    if (const size_t middle = most - (most - least) / 2; passes(middle)) {
      least = middle;
    } else {
      most = middle - 1;
    }
  }
  return least;
}

}  // namespace

size_t bytes_of(const KvPools& kv, const PageCounts& pages) {
  size_t total = 0;
  for (const PageKind kind : ir::page_kinds) {
    const size_t bytes = kv[kind].page_bytes();
    total = bytes != 0 && pages[kind] > (SIZE_MAX - total) / bytes ? SIZE_MAX
                                                                   : total + pages[kind] * bytes;
  }
  return total;
}

PageCounts page_limits(const KvPools& kv, const PageDemand& demand, uint64_t memory_bytes) {
  // A window may begin and end inside a page, and keeps a few more positions to go back by.
  const size_t window_pages =
      snapshots_per_sequence * (pages_for(std::min(kv.window(), demand.context)) + 2) +
      pages_for(std::min(demand.prefill_chunk, demand.context));
  const auto limits_for = [&](size_t full_pages, size_t sequences) {
    const auto with_each = [&](size_t pages) {
      return sequences > full_pages / pages ? full_pages : sequences * pages;
    };
    PageCounts limits;
    limits[PageKind::Full] = full_pages;
    limits[PageKind::Window] = kv.window() != 0 ? with_each(window_pages) : 0;
    limits[PageKind::Recurrent] =
        kv.is_recurrent() ? with_each(snapshots_per_sequence) + max_recurrent_draft_tokens + 1 : 0;
    return limits;
  };

  constexpr size_t ample_positions = 131072;
  size_t full_pages = pages_for(demand.positions != 0 ? demand.positions
                                                      : std::max(ample_positions, demand.context));
  // Full pages get half of the memory if they want it, and then whatever the others leave.
  const uint64_t room =
      memory_bytes - std::min<uint64_t>(bytes_of(kv, {{full_pages}}), memory_bytes / 2);
  const size_t sequences = largest_passing(demand.sequences, [&](size_t count) {
    PageCounts others = limits_for(full_pages, count);
    others[PageKind::Full] = 0;
    return bytes_of(kv, others) <= room;
  });
  if (demand.positions == 0) {
    full_pages = largest_passing(full_pages, [&](size_t pages) {
      return bytes_of(kv, limits_for(pages, sequences)) <= memory_bytes;
    });
  }
  return limits_for(full_pages, sequences);
}

}  // namespace idaten::llm
