#include "runners.h"

#include <algorithm>

namespace idaten::python {

std::unique_ptr<Runner> Runners::take(const runtime::Program& program, const api::Pool& pool,
                                      const std::vector<Shape>& shapes) {
  if (idle_.empty()) {
    return std::make_unique<Runner>(program, pool);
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
