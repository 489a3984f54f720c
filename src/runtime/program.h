// A compiled graph: optimised, with its kernels chosen and its weights packed.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "ir/graph.h"
#include "lowering/isa_choice.h"
#include "lowering/lowering.h"
#include "lowering/weights_cache.h"
#include "platform/ranks.h"
#include "platform/worker_pool.h"

namespace idaten::runtime {

using lowering::Arithmetic;
using lowering::WeightsCache;

// Immutable, so any number of threads may run it, each through an Execution of its own.
//
// A language model is cut into a shard for each of the pool's groups, and then runs only on a pool
// with as many. Given ranks, it is cut for all their groups and keeps this rank's shards. Every
// rank must then compile it, and invoke it with the same inputs. Only rank 0 gets the outputs.
class Program {
 public:
  // A program whose weights are unread can be planned and described, but not run.
  enum class Weights { Packed, Unread };

  // The pool only packs the weights. Throws OutOfMemory, before reading any, if they cannot fit.
  // The program reads nothing more through the graph's constants afterwards, and may outlive the
  // cache.
  Program(const ir::Graph& graph, platform::WorkerPool& pool,
          const kernels::Isa& isa = lowering::default_isa(), WeightsCache* cache = nullptr,
          Weights weights = Weights::Packed, Arithmetic arithmetic = Arithmetic::F32,
          platform::Ranks* ranks = nullptr);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  // After the passes. Its inputs and outputs are the original's.
  const ir::Graph& graph() const { return graph_; }
  const kernels::Isa& isa() const { return isa_; }
  platform::Ranks* ranks() const { return ranks_; }
  size_t constant_bytes() const;
  Weights weights() const { return weights_; }
  // A KV page holds ir::page_positions positions of every cache of its kind. These are the sizes of
  // a page's parts: one for each shard, or just one.
  std::span<const size_t> page_bytes(ir::PageKind kind = ir::PageKind::Full) const {
    return state_.page_bytes(kind);
  }
  // How many positions the layers with window pages see at most.
  size_t window() const { return state_.window(); }

  // What executions plan with.
  const lowering::Constants& constants() const { return constants_; }
  std::span<const lowering::Readers> readers() const { return readers_; }
  const lowering::Emitter& emitter(size_t node) const { return emitters_[node]; }
  const Program& subprogram(const ir::Graph& subgraph) const { return *subprograms_.at(&subgraph); }

 private:
  // Leaves the weights only reserved, so that those of all subgraphs are packed together.
  struct Unpacked {};
  Program(Unpacked, const ir::Graph& graph, const platform::WorkerPool& pool,
          const kernels::Isa& isa, WeightsCache* cache, Weights weights, Arithmetic arithmetic,
          platform::Ranks* ranks = nullptr);

  // This one and all below it, in an order that depends only on the graph.
  void list_programs(std::vector<Program*>& programs);

  ir::Graph graph_;
  const kernels::Isa& isa_;
  platform::Ranks* ranks_;
  Weights weights_;
  std::vector<lowering::Readers> readers_;
  lowering::Constants constants_;
  std::vector<lowering::Emitter> emitters_;
  std::map<const ir::Graph*, std::unique_ptr<Program>> subprograms_;
  std::vector<Program*> subprogram_order_;
  lowering::StateLayout state_ = lowering::StateLayout(graph_);
};

}  // namespace idaten::runtime
