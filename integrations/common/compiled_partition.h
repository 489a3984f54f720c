// A group of a host's nodes, compiled once and run on the host's buffers.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "runtime/program.h"

namespace idaten::integrations {

// Who does a run's work: a pool of Idaten's if there is one, or else `count` of the host's threads.
struct Workers {
  std::shared_ptr<platform::WorkerPool> pool;
  size_t count = 1;
  platform::HostLoop loop;  // It need only be valid during the call. One worker needs none.
};

// Any number of threads may call it at once. Each call borrows a plan and a workspace, which are
// kept for the next; new shapes make a new plan and never repack.
class CompiledPartition {
 public:
  // Gives the host's row-major buffer for an output of this shape, or null if it is not wanted.
  using Place = std::function<void*(size_t output, const ir::TensorType& type)>;

  // Packs the constants, and reads nothing through the graph afterwards.
  explicit CompiledPartition(const ir::Graph& graph, const Workers& workers = {},
                             runtime::Arithmetic arithmetic = runtime::Arithmetic::F32);
  ~CompiledPartition();

  // For hosts that allocate before they run. A shape that depends on the inputs' data is absent.
  std::vector<std::optional<Shape>> output_shapes(const std::vector<Shape>& inputs,
                                                  const Workers& workers) const;

  // Inputs are read where they lie. `place` is called once for each output, on this thread: before
  // the work, or after it for an output whose shape depends on data, which is then copied.
  void run(std::span<const ir::TensorView> inputs, const Place& place,
           const Workers& workers) const;

 private:
  struct Runner;

  std::unique_ptr<Runner> borrow(const Workers& workers) const;
  void give_back(std::unique_ptr<Runner> runner) const;

  runtime::Program program_;
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Runner>> idle_;
};

}  // namespace idaten::integrations
