// A program's constants, in the form that its kernels read.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "lowering/weights_cache.h"
#include "platform/memory.h"
#include "platform/worker_pool.h"

namespace idaten::lowering {

// How to make some packed weights. Tasks run in parallel, on zeroed memory, and may throw. Each
// should read a part of the source, of about a megabyte at most, so that it is never resident
// twice.
struct Packing {
  size_t bytes;
  size_t tasks;
  size_t scratch_bytes;
  std::function<void(size_t task, std::byte* packed, std::byte* scratch)> fill;
};

struct Packed {
  // Aligned to a cache line. It is set after every node is lowered and before any is emitted.
  const std::byte* data = nullptr;
};

// Each constant is prepared once, however many nodes read it: a tied embedding and output head
// share their panels. References stay valid for the object's life.
class Constants {
 public:
  struct Kept {
    std::shared_ptr<const ir::Literal> literal;
    const Packed* local = nullptr;  // For a shard's constant, a copy on the shard's node.
  };

  explicit Constants(const ir::Graph& graph) : graph_(graph) {}

  // Only reserves the weights, so that a model is known to fit before any of it is read. `form`
  // tells different packings of one value apart, and must name all else that they depend on.
  const Packed& reserve(ir::ValueId id, const std::string& form, Packing packing);
  // Keeps a constant's plain elements.
  void keep(ir::ValueId id);
  const std::map<ir::ValueId, Kept>& kept() const { return kept_; }

  // Packs all that is reserved: into one allocation for each shard or, if there is one, into the
  // cache. A shard's weights are on its node, and its own workers pack them.
  void pack(platform::WorkerPool& pool, WeightsCache* cache);

  size_t bytes() const;
  std::map<ir::Shard, size_t> reserved_bytes() const;
  const auto& buffers() const { return buffers_; }

 private:
  struct Reservation {
    ir::Shard shard;
    Packing packing;
    Packed packed;
  };

  void pack_together(platform::WorkerPool& pool);
  void pack_into(WeightsCache& cache, platform::WorkerPool& pool);
  void settle(platform::WorkerPool& pool) const;

  const ir::Graph& graph_;
  std::map<ir::ValueId, Kept> kept_;
  std::map<std::pair<ir::ValueId, std::string>, Reservation> reservations_;
  std::multimap<ir::Shard, std::shared_ptr<const platform::Buffer>> buffers_;
};

}  // namespace idaten::lowering
