// A program's constants, in the form that its kernels read.
#pragma once

#include <deque>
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
  // Only reserves the weights, so that a model is known to fit before any of it is read. `form`
  // tells different packings of one value apart, and must name all else that they depend on.
  const Packed& reserve(ir::ValueId id, const std::string& form, Packing packing);
  // Keeps a constant's plain elements.
  const ir::Literal& keep(const ir::Graph& graph, ir::ValueId id);
  const std::map<ir::ValueId, std::shared_ptr<const ir::Literal>>& kept() const { return kept_; }

  // Packs all that is reserved: into one allocation or, if there is one, into the cache.
  void pack(platform::WorkerPool& pool, WeightsCache* cache);

  size_t bytes() const;

 private:
  struct Reservation {
    Packing packing;
    Packed packed;
  };

  std::map<ir::ValueId, std::shared_ptr<const ir::Literal>> kept_;
  std::map<std::pair<ir::ValueId, std::string>, Reservation> reservations_;
  std::vector<std::shared_ptr<const platform::Buffer>> buffers_;
};

}  // namespace idaten::lowering
