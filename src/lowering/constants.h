// A program's constants, in the form that its kernels read.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>

#include "ir/graph.h"
#include "lowering/packing.h"

namespace idaten::lowering {

class WeightsCache;

// Each constant is prepared once, however many nodes read it: a tied embedding and output head
// share their panels. References stay valid for the object's life.
class Constants {
 public:
  struct Kept {
    std::shared_ptr<const ir::Literal> literal;  // Null for a large table, which is only `local`.
    const Packed* local = nullptr;  // For a shard's constant, a copy on the shard's node.
  };

  explicit Constants(const ir::Graph& graph) : graph_(graph) {}

  // Only reserves the weights, so that a model is known to fit before any of it is read. `form`
  // tells different packings of one value apart, and must name all else that they depend on.
  const Packed& reserve(ir::ValueId id, const std::string& form, Packing packing);
  bool has_other_form(ir::ValueId id, const std::string& form) const;
  // Keeps a constant's plain elements.
  void keep(ir::ValueId id);
  const std::map<ir::ValueId, Kept>& kept() const { return kept_; }

  // Packs all that a program and its subprograms have reserved, or takes it from the cache if there
  // is one. A shard's weights are on its node, and its own workers pack them. The first of `all`
  // holds the memory.
  static void pack(std::span<Constants* const> all, const PackingContext& context,
                   WeightsCache* cache);

  size_t bytes() const;
  std::map<ir::Shard, size_t> reserved_bytes() const;
  const Blocks& buffers() const { return blocks_; }

 private:
  const ir::Graph& graph_;
  std::map<ir::ValueId, Kept> kept_;
  std::map<std::pair<ir::ValueId, std::string>, Reservation> reservations_;
  Blocks blocks_;
};

}  // namespace idaten::lowering
