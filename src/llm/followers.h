// Only rank 0 has sequences, a scheduler and a sampler. It tells the other ranks each pass's inputs
// and what it has done to the pages since the last, and they do the same with their shards.
#pragma once

#include <vector>

#include "llm/batch_runner.h"

namespace idaten::llm {

// Rank 0's side. A model has one at most, and the others' follow() returns when it is gone.
class Followers {
 public:
  // The pools are new, and outlive it.
  Followers(platform::Ranks& ranks, KvPools& kv);
  ~Followers();
  Followers(const Followers&) = delete;
  Followers& operator=(const Followers&) = delete;

  // Invokes a prepared execution on every rank. It cannot be cancelled, and a fault ends the job,
  // since the others would be left in a collective.
  void run(const BatchInputs& inputs, runtime::Execution& execution);

 private:
  platform::Ranks& ranks_;
  KvPools& kv_;
  ir::ByPageKind<std::vector<KvPool::Change>> changes_;
  std::vector<int32_t> message_;
};

// The side of every other rank.
void follow(const Model& model, platform::WorkerPool& pool, runtime::Sync sync);

}  // namespace idaten::llm
