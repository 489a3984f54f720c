// Runs a whole graph with the plain operators, one node at a time.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "ir/graph.h"
#include "ir/tensor.h"

namespace idaten::reference {

class Evaluator {
 public:
  // Caches and recurrent states have `pages` pages, and keep their contents from one run to the
  // next.
  explicit Evaluator(ir::Graph graph, size_t pages = 0);

  // The outputs are valid until the next run.
  std::vector<ir::TensorView> run(std::span<const ir::TensorView> inputs);

 private:
  void run_node(const ir::Node& node);
  void store_in_cache(const ir::Node& node, std::span<const ir::TensorView* const> inputs);

  ir::Graph graph_;
  size_t pages_;
  std::vector<std::shared_ptr<const ir::Literal>> values_;
  std::map<ir::ValueId, std::vector<float>> states_;  // By the recurrent node's result.
  std::map<const ir::Graph*, std::unique_ptr<Evaluator>> subgraphs_;
};

}  // namespace idaten::reference
