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

// Nothing looks into such a constant before the steps run, so it can lie with the packed weights:
// read in parallel, in huge pages, and in a cache file.
bool is_large_table(const ir::Graph& graph, ir::ValueId id) {
  constexpr size_t large = size_t{1} << 20;
  const auto reads_otherwise = [&](const ir::Node& node) {
    return !std::holds_alternative<ir::Gather>(node.op) && std::ranges::count(node.inputs, id) != 0;
  };
  return graph.value(id).stored && graph.value(id).type.bytes() >= large &&
         std::ranges::count(graph.outputs(), id) == 0 &&
         std::ranges::none_of(graph.nodes(), reads_otherwise);
}

Packing as_floats(const quant::StoredTensor& stored) {
  const quant::StoredTensor floats = quant::convert(stored, quant::Format::F32);
  const size_t rows = divide_up(size_t{256} << 10, floats.row_bytes());
  const auto fill = [=](size_t task, std::byte* packed, std::byte* /*scratch*/) {
    const size_t first = task * rows;
    floats.read_rows(first, std::min(rows, floats.rows() - first),
                     packed + first * floats.row_bytes());
  };
  return {floats.bytes(), divide_up(floats.rows(), rows), 0, fill};
}

}  // namespace

const Packed& Constants::reserve(ir::ValueId id, const std::string& form, Packing packing) {
  return reservations_
      .try_emplace({id, form}, Reservation{&graph_.value(id), form, std::move(packing)})
      .first->second.packed;
}

bool Constants::has_other_form(ir::ValueId id, const std::string& form) const {
  return std::any_of(reservations_.lower_bound({id, {}}), reservations_.lower_bound({id + 1, {}}),
                     [&](const auto& entry) { return entry.first.second != form; });
}

void Constants::keep(ir::ValueId id) {
  if (kept_.contains(id)) {
    return;
  }
  if (is_large_table(graph_, id)) {
    kept_[id].local = &reserve(id, "plain", as_floats(*graph_.value(id).stored));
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
  std::vector<const Reservation*> reservations;
  reservations.reserve(reservations_.size());
  for (const auto& [key, reservation] : reservations_) {
    reservations.push_back(&reservation);
  }
  return bytes_by_shard(reservations);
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
    total += kept.literal ? kept.literal->bytes.size() : 0;
  }
  return total;
}

}  // namespace idaten::lowering
