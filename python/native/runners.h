// Lends each concurrent run of a program an execution of its own.
//
// The GIL guards all of this. A mutex would not do: fork() can happen while another thread holds
// one, but Python forks only with the GIL.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "runtime/execution.h"

namespace idaten::python {

// Sessions with the same thread count share their workers, so that they do not fight for cores. A
// pool of one has no threads and is never shared, so its callers run side by side.
std::shared_ptr<platform::WorkerPool> pool_of(size_t threads);

struct Runner {
  Runner(const runtime::Program& program, size_t threads)
      : pool(pool_of(threads)), execution(program, *pool) {}

  std::shared_ptr<platform::WorkerPool> pool;
  runtime::Execution execution;
  std::optional<std::vector<Shape>> planned_shapes;
};

class Runners {
 public:
  // Prefers one that is planned for these shapes. The program must be the same every time.
  std::unique_ptr<Runner> take(const runtime::Program& program, size_t threads,
                               const std::vector<Shape>& shapes);
  void give_back(std::unique_ptr<Runner> runner);
  void clear() { idle_.clear(); }

 private:
  // Each keeps its workspace, so a burst of callers must not leave one apiece.
  static constexpr size_t max_idle = 8;

  std::vector<std::unique_ptr<Runner>> idle_;  // The last was used last.
};

}  // namespace idaten::python
