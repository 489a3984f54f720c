#include "onnxruntime/host_threads.h"

#include <algorithm>
#include <thread>

namespace idaten::integrations::ort {
namespace {

// The first `count` arrivals do the work, and stay until it is done.
struct Census {
  size_t count;
  void (*task)(void*, size_t);
  void* state;
  std::atomic<size_t> arrivals = 0;
  std::atomic<size_t> arrivals_in_time = 0;

  static void attend(void* self, size_t /*index*/) {
    Census& census = *static_cast<Census*>(self);
    if (const size_t arrival = census.arrivals++; arrival < census.count) {
      census.task(census.state, arrival);
      // Until the first one leaves, each arrival is another thread.
      size_t unset = 0;
      census.arrivals_in_time.compare_exchange_strong(unset, census.arrivals);
    }
  }
};

}  // namespace

HostThreads::HostThreads()
    : cores_(platform::plan_workers(0, {platform::NumaChoice::Off}).threads),
      most_(std::clamp<size_t>(std::thread::hardware_concurrency(), cores_, platform::max_threads)),
      count_(cores_) {}

void HostThreads::share(OrtKernelContext* context, size_t count, void (*task)(void*, size_t),
                        void* state) {
  Census census = {count, task, state};
  check(api->KernelContext_ParallelFor(context, Census::attend, std::min(count + 1, most_), 0,
                                       &census));
  const bool is_first = !has_counted_.exchange(true);
  if (const size_t threads = census.arrivals_in_time; threads > count) {
    count_ = std::min(2 * count, count < cores_ ? cores_ : most_);
  } else if (is_first) {
    count_ = threads;
  }
}

void HostThreads::run(OrtKernelContext* context, const std::function<void(const Workers&)>& body) {
  const Workers workers = {.count = count_, .loop = [this, context](auto... arguments) {
                             share(context, arguments...);
                           }};
  if (workers.count > 1) {
    body(workers);
    return;
  }
  // One worker never calls the loop, so the whole run is the task.
  std::exception_ptr failure;
  auto alone = [&] {
    try {
      body(workers);
    } catch (...) {
      failure = std::current_exception();
    }
  };
  share(context, 1, [](void* state, size_t) { (*static_cast<decltype(alone)*>(state))(); }, &alone);
  if (failure) {
    std::rethrow_exception(failure);
  }
}

}  // namespace idaten::integrations::ort
