#include "lowering/constants.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "lowering/groups.h"

namespace idaten::lowering {
namespace {

constexpr size_t alignment = 64;

// The tasks of some packings, by the group that runs them.
class Jobs {
 public:
  explicit Jobs(platform::WorkerPool& pool) : pool_(pool), by_group_(pool.groups().size()) {}

  void add(size_t group, const Packing& packing, std::byte* packed) {
    scratch_bytes_ = std::max(scratch_bytes_, packing.scratch_bytes);
    for (size_t task = 0; task < packing.tasks; ++task) {
      by_group_[group == platform::all_groups ? task % by_group_.size() : group].push_back(
          {&packing, task, packed});
    }
  }

  void run() {
    std::vector<size_t> counts(by_group_.size());
    std::ranges::transform(by_group_, counts.begin(), &std::vector<Job>::size);
    pool_.parallel_for_groups(counts, scratch_bytes_,
                              [&](size_t group, size_t index, std::byte* scratch) {
                                const Job& job = by_group_[group][index];
                                job.packing->fill(job.task, job.packed, scratch);
                              });
  }

 private:
  struct Job {
    const Packing* packing;
    size_t task;
    std::byte* packed;
  };

  platform::WorkerPool& pool_;
  std::vector<std::vector<Job>> by_group_;
  size_t scratch_bytes_ = 0;
};

}  // namespace

const Packed& Constants::reserve(ir::ValueId id, const std::string& form, Packing packing) {
  return reservations_
      .try_emplace({id, form}, Reservation{graph_.value(id).shard, std::move(packing)})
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
    size_t& total = totals[reservation.shard];
    total = checked_add(total, round_up(reservation.packing.bytes, alignment));
  }
  return totals;
}

void Constants::pack(platform::WorkerPool& pool, WeightsCache* cache) {
  size_t total = 0;
  for (const auto& [shard, bytes] : reserved_bytes()) {
    total = checked_add(total, bytes);
  }
  platform::require_memory(total, "the model's weights");
  cache == nullptr ? pack_together(pool) : pack_into(*cache, pool);
  for (auto& [key, reservation] : reservations_) {
    reservation.packing.fill = nullptr;
  }
  if (pool.groups().front().node) {
    settle(pool);
  }
}

void Constants::pack_together(platform::WorkerPool& pool) {
  std::map<ir::Shard, std::byte*> next;
  for (const auto& [shard, bytes] : reserved_bytes()) {
    const auto buffer =
        std::make_shared<platform::Buffer>(bytes, node_of(group_of(shard, pool), pool));
    buffers_.emplace(shard, buffer);
    next[shard] = buffer->data();
  }
  Jobs jobs(pool);
  for (auto& [key, reservation] : reservations_) {
    std::byte*& packed = next[reservation.shard];
    reservation.packed.data = packed;
    jobs.add(group_of(reservation.shard, pool), reservation.packing, packed);
    packed += round_up(reservation.packing.bytes, alignment);
  }
  jobs.run();
}

// One at a time, so that at most one weight is resident twice.
void Constants::pack_into(WeightsCache& cache, platform::WorkerPool& pool) {
  for (auto& [key, reservation] : reservations_) {
    const size_t group = group_of(reservation.shard, pool);
    platform::Buffer packed(reservation.packing.bytes, node_of(group, pool));
    Jobs jobs(pool);
    jobs.add(group, reservation.packing, packed.data());
    jobs.run();
    const auto interned = cache.intern(std::move(packed), node_of(group, pool));
    buffers_.emplace(reservation.shard, interned);
    reservation.packed.data = interned->data();
  }
}

void Constants::settle(platform::WorkerPool& pool) const {
  constexpr size_t piece_bytes = size_t{32} << 20;
  std::vector<std::vector<std::span<const std::byte>>> pieces(pool.groups().size());
  std::vector<size_t> counts(pieces.size());
  for (const auto& [shard, buffer] : buffers_) {
    const size_t group = group_of(shard, pool);
    for (size_t first = 0; first < buffer->size() && node_of(group, pool); first += piece_bytes) {
      pieces[group].emplace_back(buffer->data() + first,
                                 std::min(piece_bytes, buffer->size() - first));
      ++counts[group];
    }
  }
  pool.parallel_for_groups(counts, 0, [&](size_t group, size_t index, std::byte* /*scratch*/) {
    platform::settle(pieces[group][index], node_of(group, pool));
  });
}

size_t Constants::bytes() const {
  size_t total = 0;
  for (const auto& [shard, buffer] : buffers_) {
    total += buffer->size();
  }
  for (const auto& [id, kept] : kept_) {
    total += kept.literal->bytes.size();
  }
  return total;
}

}  // namespace idaten::lowering
