// The node that takes a group's place in an interpreter.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "common/compiled_partition.h"
#include "litert/host_graph.h"

namespace idaten::integrations::litert {

// The host has no pool to lend, so the partitions of one delegate share one of Idaten's. Those of
// another delegate have their own, or two interpreters could only take turns.
class Threads {
 public:
  Workers workers(size_t count);

 private:
  std::mutex mutex_;
  std::map<size_t, std::weak_ptr<platform::WorkerPool>> pools_;  // By their number of workers.
};

class Kernel {
 public:
  Kernel(std::shared_ptr<HostGraph> graph, const Subset& subset, runtime::Arithmetic arithmetic,
         std::shared_ptr<Threads> threads);

  // The host calls it whenever the inputs' shapes may have changed. The first call compiles.
  void prepare(Context& context);
  void invoke(Context& context);

 private:
  void compile_for(const std::vector<Shape>& shapes);

  std::shared_ptr<HostGraph> graph_;
  Piece piece_;
  runtime::Arithmetic arithmetic_;
  std::shared_ptr<Threads> threads_;
  Workers workers_;
  std::vector<Shape> accepted_;  // By the partition.
  std::optional<CompiledPartition> partition_;
  std::vector<ir::TensorView> inputs_;
};

}  // namespace idaten::integrations::litert
