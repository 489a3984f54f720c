#include "lowering/constants.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "lowering/groups.h"
#include "lowering/weights_cache.h"

namespace idaten::lowering {
namespace {

void settle(const Blocks& blocks, platform::WorkerPool& pool) {
  constexpr size_t piece_bytes = size_t{32} << 20;
  Jobs jobs(pool);
  for (const auto& [shard, block] : blocks) {
    if (const auto node = node_of(group_of(shard, pool), pool)) {
      jobs.add_pieces(shard, block->size(), piece_bytes,
                      [bytes = *block, node](size_t first, size_t count) {
                        platform::settle(bytes.subspan(first, count), node);
                      });
    }
  }
  jobs.run();
}

}  // namespace

const Packed& Constants::reserve(ir::ValueId id, const std::string& form, Packing packing) {
  return reservations_
      .try_emplace({id, form}, Reservation{&graph_.value(id), form, std::move(packing)})
      .first->second.packed;
}

void Constants::keep(ir::ValueId id) {
  if (kept_.contains(id)) {
    return;
  }
  Kept& kept = kept_[id] = {graph_.value(id).read()};
  if (graph_.value(id).shard != ir::unsharded) {
    const std::span<const std::byte> bytes = kept.literal->bytes;
    const auto copy = [=](size_t /*task*/, std::byte* packed, std::byte* /*scratch*/) {
      std::ranges::copy(bytes, packed);
    };
    kept.local = &reserve(id, "plain", {bytes.size(), 1, 0, copy});
  }
}

std::map<ir::Shard, size_t> Constants::reserved_bytes() const {
  std::map<ir::Shard, size_t> totals;
  for (const auto& [key, reservation] : reservations_) {
    size_t& total = totals[reservation.shard()];
    total = checked_add(total, reservation.room());
  }
  return totals;
}

void Constants::pack(std::span<Constants* const> all, const PackingContext& context,
                     WeightsCache* cache) {
  std::vector<const ir::Graph*> graphs;
  std::vector<Reservation*> reservations;
  for (Constants* constants : all) {
    graphs.push_back(&constants->graph_);
    for (auto& [key, reservation] : constants->reservations_) {
      reservations.push_back(&reservation);
    }
  }
  Blocks& blocks = all.front()->blocks_;
  if (cache == nullptr) {
    blocks = pack_together(reservations, context.pool);
  } else {
    blocks = cache->provide(reservations, graphs, context);
    for (Constants* constants : all) {
      for (auto& [id, kept] : constants->kept_) {
        cache->share(kept.literal);
      }
    }
  }
  for (Reservation* reservation : reservations) {
    reservation->packing.fill = nullptr;
  }
  if (context.pool.groups().front().node) {
    settle(blocks, context.pool);
  }
}

size_t Constants::bytes() const {
  size_t total = 0;
  for (const auto& [shard, block] : blocks_) {
    total += block->size();
  }
  for (const auto& [id, kept] : kept_) {
    total += kept.literal->bytes.size();
  }
  return total;
}

}  // namespace idaten::lowering
