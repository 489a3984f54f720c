// The node that takes a group's place in an interpreter.
#pragma once

#include <memory>
#include <optional>

#include "common/compiled_partition.h"
#include "litert/host_graph.h"

namespace idaten::integrations::litert {

class Kernel {
 public:
  Kernel(std::shared_ptr<HostGraph> graph, const Subset& subset, runtime::Arithmetic arithmetic);

  // The host calls it whenever the inputs' shapes may have changed. The first call compiles.
  void prepare(Context& context);
  void invoke(Context& context);

 private:
  void compile_for(const std::vector<Shape>& shapes);

  std::shared_ptr<HostGraph> graph_;
  Piece piece_;
  runtime::Arithmetic arithmetic_;
  Workers workers_;
  std::vector<Shape> accepted_;  // By the partition.
  std::optional<CompiledPartition> partition_;
  std::vector<ir::TensorView> inputs_;
};

}  // namespace idaten::integrations::litert
