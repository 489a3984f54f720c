#include "runtime/program.h"

#include <algorithm>
#include <array>

#include "lowering/groups.h"
#include "passes/passes.h"
#include "reference/control_flow.h"

namespace idaten::runtime {
namespace {

std::vector<lowering::Readers> find_readers(const ir::Graph& graph) {
  std::vector<lowering::Readers> readers(graph.values().size());
  for (size_t index = 0; index < graph.nodes().size(); ++index) {
    const ir::Node& node = graph.nodes()[index];
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      const ir::ValueId id = node.inputs[input];
      if (id == ir::absent) {
        continue;
      }
      readers[id].last_node = index;
      readers[id].take_lines &= lowering::takes_lines(node, input);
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

// The graph still shows that they are constants.
void release_packed_literals(ir::Graph& graph, const lowering::Constants& constants) {
  std::set<const ir::Literal*> kept;
  for (const auto& [id, constant] : constants.kept()) {
    kept.insert(constant.literal.get());
  }
  const auto nothing = std::make_shared<const ir::Literal>();
  graph.share_literals([&](auto& literal) {
    if (size_of(literal->type.dtype) == 1 && !kept.contains(literal.get())) {
      literal = nothing;
    }
  });
}

ir::Graph optimise_for(const ir::Graph& graph, const platform::WorkerPool& pool,
                       platform::Ranks* ranks) {
  const std::vector<size_t> workers = lowering::workers_by_group(pool);
  if (ranks == nullptr) {
    return passes::optimise(graph, passes::Shards(workers));
  }
  std::array<size_t, platform::max_groups> own = {};
  std::ranges::copy(workers, own.begin());
  passes::Shards shards;
  for (const auto& groups : ranks->share(own)) {
    shards.add_rank({groups.begin(), std::ranges::find(groups, 0)});
  }
  return passes::optimise(graph, shards, ranks->rank());
}

}  // namespace

Program::Program(const ir::Graph& graph, platform::WorkerPool& pool, const kernels::Isa& isa,
                 WeightsCache* cache, Weights weights, Arithmetic arithmetic,
                 platform::Ranks* ranks)
    : Program(Unpacked(), graph, pool, isa, cache, weights, arithmetic, ranks) {
  std::vector<Program*> programs;
  list_programs(programs);
  if (weights == Weights::Packed) {
    std::vector<lowering::Constants*> all(programs.size());
    std::ranges::transform(programs, all.begin(), [](Program* one) { return &one->constants_; });
    lowering::Constants::pack(all, {pool, isa, graph.source_files()}, cache);
  }
  for (Program* program : programs) {
    program->graph_.release_sources();
    release_packed_literals(program->graph_, program->constants_);
  }
}

Program::Program(Unpacked tag, const ir::Graph& graph, const platform::WorkerPool& pool,
                 const kernels::Isa& isa, WeightsCache* cache, Weights weights,
                 Arithmetic arithmetic, platform::Ranks* ranks)
    : graph_(optimise_for(graph, pool, ranks)),
      isa_(isa),
      ranks_(ranks),
      weights_(weights),
      readers_(find_readers(graph_)),
      constants_(graph_) {
  if (cache != nullptr) {
    graph_.share_literals([&](auto& literal) { cache->share(literal); });
  }
  lowering::Compilation compilation = {graph_, isa, constants_, readers_, arithmetic, ranks};
  for (const ir::Node& node : graph_.nodes()) {
    emitters_.push_back(lowering::lower(node, compilation));
    for (const ir::Graph* subgraph : reference::subgraphs_of(node.op)) {
      if (auto& program = subprograms_[subgraph]; !program) {
        program.reset(new Program(tag, *subgraph, pool, isa, cache, weights, arithmetic));
        subprogram_order_.push_back(program.get());
      }
    }
  }
  for (const ir::ValueId id : graph_.outputs()) {
    if (graph_.value(id).is_constant()) {
      constants_.keep(id);
    }
  }
  state_ = compilation.state;
}

void Program::list_programs(std::vector<Program*>& programs) {
  programs.push_back(this);
  for (Program* program : subprogram_order_) {
    program->list_programs(programs);
  }
}

size_t Program::constant_bytes() const {
  size_t total = constants_.bytes();
  for (const auto& [graph, program] : subprograms_) {
    total += program->constant_bytes();
  }
  return total;
}

}  // namespace idaten::runtime
