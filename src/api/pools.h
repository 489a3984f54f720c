// The worker pools of a process that embeds Idaten.
#pragma once

#include <memory>

#include "platform/worker_pool.h"

namespace idaten::api {

using Pool = std::shared_ptr<platform::WorkerPool>;

// Callers who ask for the same layout share their workers, so that they do not fight for cores. The
// threads end with the last user. 0 threads means the default.
Pool graph_pool(size_t threads);
// Likewise, spread over the NUMA nodes.
Pool language_model_pool(size_t threads);

// A pool without threads of its own has none to share, so each caller gets a copy, and they run
// side by side. A host may then also start one run while it waits for another.
Pool for_one_caller(const Pool& pool);

}  // namespace idaten::api
