// The handles that several files of the C interface look into. What one object needs of another is
// a shared pointer, so that handles may be released in any order.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "api/graph_builder.h"
#include "api/pools.h"
#include "idaten/idaten.h"
#include "runtime/program.h"
#include "runtime/workspace.h"

struct idt_pool {
  idaten::api::Pool workers;
};

struct idt_weights_cache {
  std::unique_ptr<idaten::runtime::WeightsCache> cache;
};

struct idt_workspace {
  std::shared_ptr<idaten::runtime::Workspace> memory;
};

struct idt_graph {
  static constexpr std::string_view name = "graph";

  idaten::api::GraphBuilder builder;
  mutable std::atomic<bool> busy = false;
};

struct idt_program {
  idaten::api::Pool pool;
  std::shared_ptr<const idaten::runtime::Program> compiled;
  std::vector<idt_tensor_info> inputs;
  std::vector<idt_tensor_info> outputs;
};

namespace idaten::api {

inline runtime::WeightsCache* cache_of(const idt_weights_cache* handle) {
  return handle != nullptr ? handle->cache.get() : nullptr;
}

}  // namespace idaten::api
