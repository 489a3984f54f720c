#include "lowering/state.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "lowering/cache_line.h"

namespace idaten::lowering {

StateLayout::StateLayout(const ir::Graph& graph) {
  page_bytes_.items.fill(std::vector<size_t>(std::max<size_t>(graph.shards(), 1)));
}

StatePlace StateLayout::reserve(ir::PageKind kind, ir::Shard shard, size_t bytes) {
  const size_t part = shard == ir::unsharded ? 0 : shard;
  const StatePlace place = {kind, part, page_bytes_[kind][part]};
  page_bytes_[kind][part] = checked_add(place.offset, round_up(bytes, cache_line));
  return place;
}

}  // namespace idaten::lowering
