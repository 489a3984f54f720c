// The threads that run plans.
#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <vector>

#include "platform/step.h"

namespace idaten::platform {

struct WorkerGroup {
  size_t workers;
  std::vector<unsigned> cpus;  // Where its threads may run; empty for anywhere.
};

// The calling thread is the first worker of group 0. Workers wake once for a plan, and sleep soon
// after it. Callers on several threads take turns, and a forked child gets threads of its own.
// A task must not call its own pool, whose turn it would wait for.
class WorkerPool {
 public:
  static constexpr size_t max_workers = 1024;

  explicit WorkerPool(size_t workers) : WorkerPool({WorkerGroup{workers, {}}}) {}
  explicit WorkerPool(std::vector<WorkerGroup> groups);
  ~WorkerPool();
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;

  size_t workers() const;

  // After this, running a plan that needs no more scratch allocates nothing.
  void reserve_scratch(size_t bytes);
  // Denormals are flushed meanwhile, and the caller's mode is restored.
  void run(const Plan& plan);

  // For work outside a plan, such as loading. The first exception ends the loop and is rethrown.
  void parallel_for(size_t count, size_t scratch_bytes,
                    const std::function<void(size_t index, std::byte* scratch)>& body);

 private:
  class Crew;
  Crew& crew();

  std::vector<WorkerGroup> groups_;
  std::atomic<Crew*> crew_;  // Owned, but abandoned after a fork: its threads are gone.
};

}  // namespace idaten::platform
