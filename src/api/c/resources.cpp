// The C interface to pools, weights caches and workspaces.
#include "api/c/boundary.h"
#include "api/c/handles.h"

using namespace idaten;
using namespace idaten::api;

namespace {

Pool make_pool(const idt_pool_options& options) {
  using platform::NumaChoice;
  if (options.parallel_for == nullptr) {
    const NumaChoice groups = {options.groups == 0 ? NumaChoice::Auto : NumaChoice::Count,
                               options.groups};
    return std::make_shared<platform::WorkerPool>(platform::plan_workers(options.threads, groups));
  }
  if (options.threads == 0 || options.groups > 1) {
    fail(ErrorCode::InvalidArgument,
         "a pool with the host's parallel_for needs the host's number of threads, in one group");
  }
  return std::make_shared<platform::WorkerPool>(
      options.threads, std::bind_front(options.parallel_for, options.host));
}

}  // namespace

idt_status idt_pool_create(const idt_pool_options* options, idt_pool** pool) {
  return create(pool, [&] { return idt_pool{make_pool(read_options(options))}; });
}

void idt_pool_release(idt_pool* pool) {
  delete pool;
}

idt_status idt_weights_cache_create(const char* path, idt_weights_cache** cache) {
  return create(cache, [&] {
    return idt_weights_cache{path != nullptr
                                 ? std::make_unique<runtime::WeightsCache>(path_of(path))
                                 : std::make_unique<runtime::WeightsCache>()};
  });
}

idt_status idt_weights_cache_bytes(const idt_weights_cache* cache, size_t* bytes) {
  return guard([&] { required(bytes, "bytes") = required(cache, "cache").cache->bytes(); });
}

void idt_weights_cache_release(idt_weights_cache* cache) {
  delete cache;
}

idt_status idt_workspace_create(idt_workspace** workspace) {
  return create(workspace, [] { return idt_workspace{std::make_shared<runtime::Workspace>()}; });
}

idt_status idt_workspace_bytes(const idt_workspace* workspace, size_t* bytes) {
  return guard(
      [&] { required(bytes, "bytes") = required(workspace, "workspace").memory->bytes(); });
}

idt_status idt_workspace_trim(idt_workspace* workspace) {
  return guard([&] { required(workspace, "workspace").memory->release(); });
}

void idt_workspace_release(idt_workspace* workspace) {
  delete workspace;
}
