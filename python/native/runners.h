// Lends each concurrent run of a program an execution of its own.
//
// The GIL guards all of this. A mutex would not do: fork() can happen while another thread holds
// one, but Python forks only with the GIL.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "api/pools.h"
#include "runtime/execution.h"

namespace idaten::python {

struct Runner {
  Runner(const runtime::Program& program, const api::Pool& shared)
      : pool(api::for_one_caller(shared)), execution(program, *pool) {}

  api::Pool pool;
  runtime::Execution execution;
  std::optional<std::vector<Shape>> planned_shapes;
};

class Runners {
 public:
  // Prefers one that is planned for these shapes. The program must be the same every time.
  std::unique_ptr<Runner> take(const runtime::Program& program, const api::Pool& pool,
                               const std::vector<Shape>& shapes);
  void give_back(std::unique_ptr<Runner> runner);
  void clear() { idle_.clear(); }

 private:
  // Each keeps its workspace, so a burst of callers must not leave one apiece.
  static constexpr size_t max_idle = 8;

  std::vector<std::unique_ptr<Runner>> idle_;  // The last was used last.
};

}  // namespace idaten::python
