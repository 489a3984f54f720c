#include "lowering/constants.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace idaten::lowering {
namespace {

struct Job {
  const Packing* packing;
  size_t task;
  std::byte* packed;
};

void add_jobs(const Packing& packing, std::byte* packed, std::vector<Job>& jobs) {
  for (size_t task = 0; task < packing.tasks; ++task) {
    jobs.push_back({&packing, task, packed});
  }
}

void run(const std::vector<Job>& jobs, platform::WorkerPool& pool) {
  size_t scratch_bytes = 0;
  for (const Job& job : jobs) {
    scratch_bytes = std::max(scratch_bytes, job.packing->scratch_bytes);
  }
  pool.parallel_for(jobs.size(), scratch_bytes, [&](size_t index, std::byte* scratch) {
    jobs[index].packing->fill(jobs[index].task, jobs[index].packed, scratch);
  });
}

}  // namespace

const Packed& Constants::reserve(ir::ValueId id, const std::string& form, Packing packing) {
  return reservations_.try_emplace({id, form}, Reservation{std::move(packing)})
      .first->second.packed;
}

const ir::Literal& Constants::keep(const ir::Graph& graph, ir::ValueId id) {
  if (!kept_.contains(id)) {
    kept_.emplace(id, graph.value(id).read());
  }
  return *kept_.at(id);
}

void Constants::pack(platform::WorkerPool& pool, WeightsCache* cache) {
  constexpr size_t alignment = 64;
  size_t total = 0;
  for (const auto& [key, reservation] : reservations_) {
    total = checked_add(total, round_up(reservation.packing.bytes, alignment));
  }
  platform::require_memory(total, "the model's weights");

  std::vector<Job> jobs;
  if (cache == nullptr) {
    std::byte* next = buffers_.emplace_back(std::make_shared<platform::Buffer>(total))->data();
    for (auto& [key, reservation] : reservations_) {
      reservation.packed.data = next;
      add_jobs(reservation.packing, next, jobs);
      next += round_up(reservation.packing.bytes, alignment);
    }
    run(jobs, pool);
  } else {
    // One at a time, so that at most one weight is resident twice.
    for (auto& [key, reservation] : reservations_) {
      platform::Buffer packed(reservation.packing.bytes);
      jobs.clear();
      add_jobs(reservation.packing, packed.data(), jobs);
      run(jobs, pool);
      reservation.packed.data = buffers_.emplace_back(cache->intern(std::move(packed)))->data();
    }
  }
  for (auto& [key, reservation] : reservations_) {
    reservation.packing.fill = nullptr;
  }
}

size_t Constants::bytes() const {
  size_t total = 0;
  for (const auto& buffer : buffers_) {
    total += buffer->size();
  }
  for (const auto& [id, literal] : kept_) {
    total += literal->bytes.size();
  }
  return total;
}

}  // namespace idaten::lowering
