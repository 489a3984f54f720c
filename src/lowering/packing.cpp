#include "lowering/packing.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "lowering/cache_line.h"
#include "lowering/groups.h"

namespace idaten::lowering {

size_t Reservation::room() const {
  return round_up(packing.bytes, cache_line);
}

Block make_block(std::span<const std::byte> bytes, std::shared_ptr<const void> owner) {
  const auto both =
      std::make_shared<std::pair<decltype(bytes), decltype(owner)>>(bytes, std::move(owner));
  return {both, &both->first};
}

Block make_block(platform::Buffer buffer) {
  const auto owner = std::make_shared<const platform::Buffer>(std::move(buffer));
  return make_block({owner->data(), owner->size()}, owner);
}

void Jobs::add(ir::Shard shard, size_t tasks, size_t scratch_bytes, Body body) {
  const size_t group = group_of(shard, pool_);
  scratch_bytes_ = std::max(scratch_bytes_, scratch_bytes);
  bodies_.push_back(std::move(body));
  for (size_t task = 0; task < tasks; ++task) {
    by_group_[group == platform::all_groups ? task % by_group_.size() : group].push_back(
        {&bodies_.back(), task});
  }
}

void Jobs::add_pieces(ir::Shard shard, size_t bytes, size_t piece_bytes,
                      std::function<void(size_t, size_t)> body) {
  add(shard, divide_up(bytes, piece_bytes), 0,
      [=, body = std::move(body)](size_t task, std::byte* /*scratch*/) {
        body(task * piece_bytes, std::min(piece_bytes, bytes - task * piece_bytes));
      });
}

void Jobs::run() {
  std::vector<size_t> counts(by_group_.size());
  std::ranges::transform(by_group_, counts.begin(), &std::vector<Job>::size);
  pool_.parallel_for_groups(counts, scratch_bytes_,
                            [&](size_t group, size_t index, std::byte* scratch) {
                              const Job& job = by_group_[group][index];
                              (*job.body)(job.task, scratch);
                            });
}

std::map<ir::Shard, size_t> bytes_by_shard(std::span<const Reservation* const> reservations) {
  std::map<ir::Shard, size_t> totals;
  for (const Reservation* reservation : reservations) {
    size_t& total = totals[reservation->shard()];
    total = checked_add(total, reservation->room());
  }
  return totals;
}

void require_room(Reservations reservations) {
  size_t total = 0;
  for (const auto& [shard, bytes] : bytes_by_shard(reservations)) {
    total = checked_add(total, bytes);
  }
  platform::require_memory(total, "the model's weights");
}

platform::Buffer allocate(ir::Shard shard, size_t bytes, const platform::WorkerPool& pool) {
  return platform::Buffer(bytes, node_of(group_of(shard, pool), pool));
}

void place(Reservations reservations, const Blocks& blocks) {
  std::map<ir::Shard, size_t> taken;
  for (Reservation* reservation : reservations) {
    size_t& offset = taken[reservation->shard()];
    reservation->packed.data = blocks.find(reservation->shard())->second->data() + offset;
    offset += reservation->room();
  }
}

Blocks pack_together(Reservations reservations, platform::WorkerPool& pool) {
  require_room(reservations);
  Blocks blocks;
  for (const auto& [shard, bytes] : bytes_by_shard(reservations)) {
    blocks.emplace(shard, make_block(allocate(shard, bytes, pool)));
  }
  place(reservations, blocks);
  Jobs jobs(pool);
  for (const Reservation* reservation : reservations) {
    const Packing& packing = reservation->packing;
    auto* packed = const_cast<std::byte*>(reservation->packed.data);  // Nobody reads it yet.
    jobs.add(reservation->shard(), packing.tasks, packing.scratch_bytes,
             [&packing, packed](size_t task, std::byte* scratch) {
               packing.fill(task, packed, scratch);
             });
  }
  jobs.run();
  return blocks;
}

}  // namespace idaten::lowering
