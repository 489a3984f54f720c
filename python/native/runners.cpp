#include "runners.h"

#include <algorithm>
#include <map>

namespace idaten::python {

std::shared_ptr<platform::WorkerPool> pool_of(size_t threads) {
  static std::map<size_t, std::weak_ptr<platform::WorkerPool>> shared;
  std::shared_ptr<platform::WorkerPool> pool = shared[threads].lock();
  if (!pool || threads == 1) {
    shared[threads] = pool = std::make_shared<platform::WorkerPool>(threads);
  }
  return pool;
}

std::unique_ptr<Runner> Runners::take(const runtime::Program& program, size_t threads,
                                      const std::vector<Shape>& shapes) {
  if (idle_.empty()) {
    return std::make_unique<Runner>(program, threads);
  }
  const auto chosen = std::find_if(idle_.begin(), idle_.end() - 1, [&](const auto& runner) {
    return runner->planned_shapes == shapes;
  });
  std::unique_ptr<Runner> runner = std::move(*chosen);
  idle_.erase(chosen);
  return runner;
}

void Runners::give_back(std::unique_ptr<Runner> runner) {
  if (idle_.size() < max_idle) {
    idle_.push_back(std::move(runner));
  }
}

}  // namespace idaten::python
