// From nodes to steps. Compiling a node picks its kernel and reserves its weights, once; the
// result emits the node's steps whenever the shapes change.
#pragma once

#include <functional>
#include <map>

#include "ir/graph.h"
#include "kernels/kernel_sets.h"
#include "lowering/constants.h"
#include "lowering/step_list.h"

namespace idaten::lowering {

struct Compilation {
  const ir::Graph& graph;
  const kernels::Isa& isa;
  Constants& constants;
  // Every cache has a part of every KV page.
  size_t page_bytes = 0;
  std::map<ir::ValueId, size_t> cache_offsets;
};

// Refers to the node and the constants, which must outlive it.
using Emitter = std::function<void(StepList&)>;

Emitter lower(const ir::Node& node, Compilation& compilation);

// The hot operators. Any other runs in the reference evaluator.
Emitter lower(const ir::Linear& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::Embedding& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::Norm& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::Rope& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::StoreKv& op, const ir::Node& node, Compilation& compilation);
Emitter lower(const ir::Attention& op, const ir::Node& node, Compilation& compilation);

}  // namespace idaten::lowering
