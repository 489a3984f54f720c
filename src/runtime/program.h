// A compiled graph: optimised, with its kernels chosen and its weights packed.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "ir/graph.h"
#include "lowering/isa_choice.h"
#include "lowering/lowering.h"
#include "platform/worker_pool.h"

namespace idaten::runtime {

using lowering::WeightsCache;

// Immutable, so any number of threads may run it, each through an Execution of its own.
class Program {
 public:
  // The pool only packs the weights. Throws OutOfMemory, before reading any, if they cannot fit.
  // The program reads nothing more through the graph's constants afterwards.
  Program(const ir::Graph& graph, platform::WorkerPool& pool,
          const kernels::Isa& isa = lowering::default_isa(), WeightsCache* cache = nullptr);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  // After the passes. Its inputs and outputs are the original's.
  const ir::Graph& graph() const { return graph_; }
  const kernels::Isa& isa() const { return isa_; }
  size_t constant_bytes() const;
  // The size of one KV page, which holds ir::page_positions positions of every cache.
  size_t page_bytes() const { return page_bytes_; }

  // What executions plan with.
  const lowering::Constants& constants() const { return constants_; }
  std::span<const lowering::Readers> readers() const { return readers_; }
  const lowering::Emitter& emitter(size_t node) const { return emitters_[node]; }
  const Program& subprogram(const ir::Graph& subgraph) const { return *subprograms_.at(&subgraph); }

 private:
  ir::Graph graph_;
  const kernels::Isa& isa_;
  std::vector<lowering::Readers> readers_;
  lowering::Constants constants_;
  std::vector<lowering::Emitter> emitters_;
  std::map<const ir::Graph*, std::unique_ptr<const Program>> subprograms_;
  size_t page_bytes_ = 0;
};

}  // namespace idaten::runtime
