#include "api/pools.h"

#include <map>
#include <mutex>

namespace idaten::api {
namespace {

Pool shared_pool(const platform::WorkerLayout& layout) {
  static std::mutex mutex;
  static std::map<std::pair<size_t, size_t>, std::weak_ptr<platform::WorkerPool>> pools;
  const std::lock_guard lock(mutex);
  std::weak_ptr<platform::WorkerPool>& entry = pools[{layout.threads, layout.groups.size()}];
  Pool pool = entry.lock();
  if (!pool) {
    entry = pool = std::make_shared<platform::WorkerPool>(layout);
  }
  return pool;
}

}  // namespace

Pool graph_pool(size_t threads) {
  return shared_pool(platform::plan_workers(threads, {platform::NumaChoice::Off}));
}

Pool language_model_pool(size_t threads) {
  return shared_pool(platform::plan_workers(threads, {}));
}

Pool for_one_caller(const Pool& pool) {
  if (pool->host()) {
    return std::make_shared<platform::WorkerPool>(pool->workers(), pool->host());
  }
  if (pool->workers() > 1) {
    return pool;
  }
  return std::make_shared<platform::WorkerPool>(
      platform::WorkerLayout{{pool->groups().begin(), pool->groups().end()}, 1});
}

}  // namespace idaten::api
