// The threads that run plans.
#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <span>

#include "platform/step.h"
#include "platform/worker_layout.h"

namespace idaten::platform {

// Another library's threads. It calls task(context, index) once for each index below `count`, in
// any order and on any threads, one after another too, and returns when all have returned.
using HostLoop =
    std::function<void(size_t count, void (*task)(void* context, size_t index), void* context)>;

// The calling thread is the first worker of group 0, and keeps to its CPUs while a plan runs.
// Workers wake once for a plan, and sleep soon after it. Callers on several threads take turns,
// and a forked child gets threads of its own. A task must not call its own pool, whose turn it
// would wait for.
class WorkerPool {
 public:
  static constexpr size_t max_workers = max_threads;

  explicit WorkerPool(size_t workers) : WorkerPool(WorkerLayout{{WorkerGroup{workers}}, workers}) {}
  explicit WorkerPool(WorkerLayout layout);
  // It starts no threads, and calls the host once for each plan that has work to share.
  WorkerPool(size_t workers, HostLoop host);
  ~WorkerPool();
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;

  size_t workers() const { return layout_.threads; }
  std::span<const WorkerGroup> groups() const { return layout_.groups; }
  const HostLoop& host() const { return host_; }

  // After this, running a plan that needs no more scratch allocates nothing.
  void reserve_scratch(size_t bytes);
  // Denormals are flushed meanwhile, and the caller's mode is restored.
  void run(const Plan& plan);

  // For work outside a plan, such as loading. The first exception ends the loop and is rethrown.
  void parallel_for(size_t count, size_t scratch_bytes,
                    const std::function<void(size_t index, std::byte* scratch)>& body);
  // Likewise, with a loop for each group that only its workers run.
  void parallel_for_groups(
      std::span<const size_t> counts, size_t scratch_bytes,
      const std::function<void(size_t group, size_t index, std::byte* scratch)>& body);

 private:
  class Crew;
  Crew& crew();

  WorkerLayout layout_;
  HostLoop host_;
  std::atomic<Crew*> crew_;  // Owned, but abandoned after a fork: its threads are gone.
};

}  // namespace idaten::platform
