// A compiled graph: optimised, with its kernels chosen and its weights packed.
#pragma once

#include <vector>

#include "ir/graph.h"
#include "lowering/isa_choice.h"
#include "lowering/lowering.h"
#include "platform/worker_pool.h"

namespace idaten::runtime {

// Immutable, so any number of threads may run it, each through an Execution of its own.
class Program {
 public:
  // The pool only packs the weights. Throws OutOfMemory, before reading any, if they cannot fit.
  Program(const ir::Graph& graph, platform::WorkerPool& pool,
          const kernels::Isa& isa = lowering::default_isa());
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  const ir::Graph& graph() const { return graph_; }
  const kernels::Isa& isa() const { return isa_; }
  size_t constant_bytes() const { return constants_.bytes(); }
  // The size of one KV page, which holds ir::page_positions positions of every cache.
  size_t page_bytes() const { return page_bytes_; }

  void emit(lowering::StepList& steps) const;

 private:
  ir::Graph graph_;
  const kernels::Isa& isa_;
  lowering::Constants constants_;
  std::vector<lowering::Emitter> emitters_;
  size_t page_bytes_ = 0;
};

}  // namespace idaten::runtime
