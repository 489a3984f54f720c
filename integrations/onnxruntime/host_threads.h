// Runs partitions on a session's intra-op threads.
#pragma once

#include <atomic>
#include <functional>

#include "common/compiled_partition.h"
#include "onnxruntime/api.h"

namespace idaten::integrations::ort {

// A plan is made for a number of workers, but the host does not tell how many threads it has. So
// the first run plans for every core and counts the threads that come. Each run also offers one
// task too many, and if a thread is free to take that, later runs plan for more.
class HostThreads {
 public:
  HostThreads();

  void run(OrtKernelContext* context, const std::function<void(const Workers&)>& body);

 private:
  void share(OrtKernelContext* context, size_t count, void (*task)(void*, size_t), void* state);

  size_t cores_;
  size_t most_;
  std::atomic<size_t> count_;
  std::atomic<bool> has_counted_ = false;
};

}  // namespace idaten::integrations::ort
