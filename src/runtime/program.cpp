#include "runtime/program.h"

#include <algorithm>

#include "passes/passes.h"
#include "reference/control_flow.h"

namespace idaten::runtime {
namespace {

std::vector<lowering::Readers> find_readers(const ir::Graph& graph) {
  std::vector<lowering::Readers> readers(graph.values().size());
  for (size_t index = 0; index < graph.nodes().size(); ++index) {
    const ir::Node& node = graph.nodes()[index];
    for (const ir::ValueId id : node.inputs) {
      if (id == ir::absent) {
        continue;
      }
      readers[id].last_node = index;
      if (readers[id].concat == nullptr && std::holds_alternative<ir::Concat>(node.op)) {
        readers[id].concat = &node;
      }
    }
  }
  for (const ir::ValueId id : graph.outputs()) {
    readers[id].last_node = graph.nodes().size();
  }
  return readers;
}

std::vector<size_t> strengths_of(const platform::WorkerPool& pool) {
  std::vector<size_t> strengths(pool.groups().size());
  std::ranges::transform(pool.groups(), strengths.begin(), &platform::WorkerGroup::workers);
  return strengths;
}

}  // namespace

Program::Program(const ir::Graph& graph, platform::WorkerPool& pool, const kernels::Isa& isa,
                 WeightsCache* cache, Weights weights)
    : graph_(passes::optimise(graph, strengths_of(pool))),
      isa_(isa),
      weights_(weights),
      readers_(find_readers(graph_)),
      constants_(graph_) {
  lowering::Compilation compilation = {graph_, isa, constants_};
  for (const ir::Node& node : graph_.nodes()) {
    emitters_.push_back(lowering::lower(node, compilation));
    for (const ir::Graph* subgraph : reference::subgraphs_of(node.op)) {
      subprograms_.try_emplace(subgraph,
                               std::make_unique<Program>(*subgraph, pool, isa, cache, weights));
    }
  }
  for (const ir::ValueId id : graph_.outputs()) {
    if (graph_.value(id).is_constant()) {
      constants_.keep(id);
    }
  }
  page_bytes_ = compilation.page_bytes;
  if (weights == Weights::Packed) {
    constants_.pack(pool, cache);
  }
  graph_.release_sources();
}

size_t Program::constant_bytes() const {
  size_t total = constants_.bytes();
  for (const auto& [graph, program] : subprograms_) {
    total += program->constant_bytes();
  }
  return total;
}

}  // namespace idaten::runtime
