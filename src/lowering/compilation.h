// What a node is lowered with. Lowering picks its algorithm and reserves its weights, once; the
// result emits the node's steps whenever the shapes change.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "ir/graph.h"
#include "kernels/kernel_sets.h"
#include "lowering/constants.h"
#include "lowering/emission.h"
#include "lowering/isa_choice.h"
#include "lowering/state.h"
#include "platform/ranks.h"

namespace idaten::lowering {

// The graph's types may be dynamic or unranked. The graph and the constants outlive every emitter.
struct Compilation {
  const ir::Graph& graph;
  const kernels::Isa& isa;
  Constants& constants;
  std::span<const Readers> readers;  // Of each value.
  Arithmetic arithmetic = Arithmetic::F32;
  platform::Ranks* ranks = nullptr;  // For a graph that is one rank's part.
  // The inputs, by index, that the current node packs. Its other constants are kept as tensors.
  std::set<size_t> taken_inputs;
  StateLayout state = StateLayout(graph);
  struct CachePlace {
    StatePlace place;
    ir::StoreKv op;
  };
  std::map<ir::ValueId, CachePlace> caches;
};

// It is not called when all of the node's results are empty, but an input may be.
using Emitter = std::function<void(Emission&)>;

// The reference evaluator as one step: for a node that has taken no input and that no kernel fits.
void emit_reference(const ir::Node& node, Emission& steps);
Emitter lower_to_reference(const ir::Node& node);

}  // namespace idaten::lowering
