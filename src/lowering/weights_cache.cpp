#include "lowering/weights_cache.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <optional>
#include <set>

#include "base/digest.h"
#include "lowering/groups.h"
#include "lowering/weights_file.h"

namespace idaten::lowering {
namespace {

using Bytes = std::span<const std::byte>;
using Node = std::optional<unsigned>;

// Finds bytes by their contents, for as long as their owner lives.
template <typename Owner>
class Contents {
 public:
  struct Found {
    std::shared_ptr<const Owner> owner;
    const std::byte* data = nullptr;
  };

  Found find(Bytes bytes, Node node = {}) const {
    for (auto [entry, end] = entries_.equal_range(key_of(bytes, node)); entry != end; ++entry) {
      const auto& [weak, data] = entry->second;
      if (auto owner = weak.lock(); owner && std::memcmp(data, bytes.data(), bytes.size()) == 0) {
        return {std::move(owner), data};
      }
    }
    return {};
  }

  void add(Bytes bytes, const std::shared_ptr<const Owner>& owner, Node node = {}) {
    entries_.emplace(key_of(bytes, node), Entry{owner, bytes.data()});
  }

  void forget_freed() {
    std::erase_if(entries_, [](const auto& entry) { return entry.second.owner.expired(); });
  }

  std::set<std::shared_ptr<const Owner>> owners() const {
    std::set<std::shared_ptr<const Owner>> all;
    for (const auto& [key, entry] : entries_) {
      all.insert(entry.owner.lock());
    }
    all.erase(nullptr);
    return all;
  }

 private:
  using Key = std::tuple<size_t, Node, uint64_t>;

  struct Entry {
    std::weak_ptr<const Owner> owner;
    const std::byte* data;
  };

  // Hashing only the start spares the first program a second pass over its weights.
  static Key key_of(Bytes bytes, Node node) {
    const Bytes start = bytes.first(std::min<size_t>(bytes.size(), 1024));
    return {bytes.size(), node, Digest().add(start).value()};
  }

  std::multimap<Key, Entry> entries_;
};

// A batch is packed in parallel, in huge pages, and is all that may be resident twice.
std::vector<std::vector<Reservation*>> batches_of(Reservations reservations) {
  constexpr size_t shard_bytes = size_t{128} << 20;
  struct Open {
    size_t batch = 0;
    size_t bytes = 0;
  };
  std::map<ir::Shard, Open> open;
  std::vector<std::vector<Reservation*>> batches;
  for (Reservation* reservation : reservations) {
    Open& shard = open[reservation->shard()];
    if (shard.bytes >= shard_bytes) {
      shard = {shard.batch + 1};
    }
    shard.bytes += reservation->room();
    batches.resize(std::max(batches.size(), shard.batch + 1));
    batches[shard.batch].push_back(reservation);
  }
  return batches;
}

Bytes bytes_of(const Reservation& reservation) {
  return {reservation.packed.data, reservation.packing.bytes};
}

// Moves some of a block's weights to one that holds nothing else.
Block compact(ir::Shard shard, Reservations reservations, const platform::WorkerPool& pool) {
  platform::Buffer buffer = allocate(shard, bytes_by_shard(reservations).at(shard), pool);
  std::byte* next = buffer.data();
  for (Reservation* reservation : reservations) {
    std::ranges::copy(bytes_of(*reservation), next);
    reservation->packed.data = next;
    next += reservation->room();
  }
  return make_block(std::move(buffer));
}

// Its pages go with its last user, so that one shared weight does not keep a whole batch resident.
Block part_of(const Block& whole, Bytes part) {
  const auto give_back = [whole, part](const void* /*start*/) { platform::discard(part); };
  return make_block(part, std::shared_ptr<const void>(part.data(), give_back));
}

}  // namespace

struct WeightsCache::State {
  using Used = std::set<std::pair<ir::Shard, Block>>;

  // Of the weights just packed into `block`, keeps only those that the cache does not have.
  void adopt(ir::Shard shard, Block block, Reservations batch, const platform::WorkerPool& pool,
             Used& used) {
    const Node node = node_of(group_of(shard, pool), pool);
    const std::lock_guard lock(mutex);
    weights.forget_freed();
    std::vector<Reservation*> fresh;
    bool has_spare_copies = false;
    for (Reservation* reservation : batch) {
      if (reservation->shard() != shard || reservation->packing.bytes == 0) {
        continue;
      }
      if (const auto [owner, data] = weights.find(bytes_of(*reservation), node); owner) {
        reservation->packed.data = data;
        used.emplace(shard, owner);
        has_spare_copies = true;
      } else {
        fresh.push_back(reservation);
      }
    }
    if (fresh.empty()) {
      return;
    }
    if (has_spare_copies) {
      block = compact(shard, fresh, pool);
    }
    for (const Reservation* reservation : fresh) {
      const Block own = part_of(block, {reservation->packed.data, reservation->room()});
      weights.add(bytes_of(*reservation), own, node);
      used.emplace(shard, own);
    }
  }

  bool is_empty() {
    const std::lock_guard lock(mutex);
    return weights.owners().empty();
  }

  std::mutex mutex;
  Contents<Bytes> weights;
  Contents<ir::Literal> literals;
  std::optional<WeightsFile> file;
};

WeightsCache::WeightsCache() : state_(std::make_unique<State>()) {}

WeightsCache::WeightsCache(std::filesystem::path path) : WeightsCache() {
  state_->file.emplace(std::move(path));
}

WeightsCache::~WeightsCache() = default;

Blocks WeightsCache::provide(Reservations reservations, std::span<const ir::Graph* const> graphs,
                             const PackingContext& context) {
  if (state_->file) {
    const std::lock_guard lock(state_->mutex);
    return state_->file->provide(reservations, identify(reservations, graphs, context), context);
  }
  // A later program may need no room at all, so it asks for each batch's.
  if (state_->is_empty()) {
    require_room(reservations);
  }
  State::Used used;
  for (const auto& batch : batches_of(reservations)) {
    for (const auto& [shard, block] : pack_together(batch, context.pool)) {
      state_->adopt(shard, block, batch, context.pool, used);
    }
  }
  return {used.begin(), used.end()};
}

void WeightsCache::share(std::shared_ptr<const ir::Literal>& literal) {
  constexpr size_t negligible = 1024;
  if (!literal || literal->bytes.size() < negligible) {
    return;
  }
  const std::lock_guard lock(state_->mutex);
  if (auto earlier = state_->literals.find(literal->bytes).owner; !earlier) {
    state_->literals.forget_freed();
    state_->literals.add(literal->bytes, literal);
  } else if (earlier->type == literal->type) {
    literal = std::move(earlier);
  }
}

size_t WeightsCache::bytes() const {
  const std::lock_guard lock(state_->mutex);
  size_t total = state_->file ? state_->file->bytes_in_use() : 0;
  for (const Block& block : state_->weights.owners()) {
    total += block->size();
  }
  for (const auto& literal : state_->literals.owners()) {
    total += literal->bytes.size();
  }
  return total;
}

}  // namespace idaten::lowering
