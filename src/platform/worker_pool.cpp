#include "platform/worker_pool.h"

#include <unistd.h>

#include <algorithm>
#include <exception>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>

#include "base/arithmetic.h"
#include "base/error.h"
#include "platform/cpu_control.h"
#include "platform/memory.h"
#include "platform/plan_run.h"
#include "platform/topology.h"

namespace idaten::platform {
namespace {

std::vector<size_t> sizes_of(const std::vector<WorkerGroup>& groups) {
  std::vector<size_t> sizes(groups.size());
  std::ranges::transform(groups, sizes.begin(), &WorkerGroup::workers);
  return sizes;
}

}  // namespace

// The threads of one process, and the state they share.
class WorkerPool::Crew {
 public:
  Crew(const std::vector<WorkerGroup>& groups, size_t workers)
      : run_(sizes_of(groups)), scratch_(workers) {
    try {
      for (size_t group = 0; group < groups.size(); ++group) {
        for (size_t rank = group == 0 ? 1 : 0; rank < groups[group].workers; ++rank) {
          threads_.emplace_back(&Crew::serve, this, Seat{group, rank}, threads_.size() + 1,
                                groups[group].cpus);
        }
      }
    } catch (const std::system_error& error) {
      dismiss();
      fail(ErrorCode::OutOfMemory, "cannot start {} threads: {}", workers, error.what());
    }
  }

  ~Crew() { dismiss(); }

  bool is_in_this_process() const { return process_ == getpid(); }

  void run(const Plan& plan) {
    const std::lock_guard lock(turn_);
    for (Buffer& scratch : scratch_) {
      if (scratch.size() < plan.scratch_bytes) {
        scratch = Buffer(plan.scratch_bytes);
      }
    }
    if (plan.steps.empty()) {
      return;
    }
    const FlushDenormals flush;
    run_.start(plan);
    gate_ += one_plan + open;
    opened_.notify();
    run_.work({0, 0}, scratch_[0].data());
    run_.wait_for_all_groups();
    // The plan is the caller's, so nobody may still be reading it on return.
    gate_ -= open;
    emptied_.wait_until([&] { return gate_ % open == 0; });
  }

 private:
  // The gate counts plans in its high bits and the workers inside in its low bits.
  static constexpr uint64_t open = uint64_t{1} << 16;
  static constexpr uint64_t one_plan = 2 * open;

  void serve(Seat seat, size_t worker, const std::vector<unsigned>& cpus) {
    if (!cpus.empty()) {
      bind_thread(cpus);
    }
    const FlushDenormals flush;
    uint64_t last_plan = 0;
    while (!dismissed_) {
      uint64_t gate = 0;
      opened_.wait_until([&] {
        gate = gate_;
        return dismissed_ || ((gate & open) != 0 && gate / one_plan != last_plan);
      });
      if (!dismissed_ && gate_.compare_exchange_strong(gate, gate + 1)) {
        last_plan = gate / one_plan;
        run_.work(seat, scratch_[worker].data());
        --gate_;
        emptied_.notify();
      }
    }
  }

  void dismiss() {
    dismissed_ = true;
    opened_.notify();
    threads_.clear();
  }

  Signal opened_;
  Signal emptied_;
  std::atomic<uint64_t> gate_ = 0;
  std::atomic<bool> dismissed_ = false;
  pid_t process_ = getpid();
  std::mutex turn_;
  PlanRun run_;
  std::vector<Buffer> scratch_;
  std::vector<std::jthread> threads_;
};

WorkerPool::WorkerPool(std::vector<WorkerGroup> groups) : groups_(std::move(groups)) {
  if (groups_.empty() || std::ranges::count(groups_, size_t{0}, &WorkerGroup::workers) != 0 ||
      workers() > max_workers) {
    fail(ErrorCode::InvalidArgument, "the thread count is {}; it must be from 1 to {}", workers(),
         max_workers);
  }
  crew_ = std::make_unique<Crew>(groups_, workers()).release();
}

WorkerPool::~WorkerPool() {
  if (crew_.load()->is_in_this_process()) {
    delete crew_.load();
  }
}

size_t WorkerPool::workers() const {
  size_t total = 0;
  for (const WorkerGroup& group : groups_) {
    total += group.workers;
  }
  return total;
}

WorkerPool::Crew& WorkerPool::crew() {
  Crew* current = crew_;
  if (!current->is_in_this_process()) {
    auto fresh = std::make_unique<Crew>(groups_, workers());
    if (crew_.compare_exchange_strong(current, fresh.get())) {
      current = fresh.release();
    }
  }
  return *current;
}

void WorkerPool::reserve_scratch(size_t bytes) {
  crew().run({.scratch_bytes = bytes});
}

void WorkerPool::run(const Plan& plan) {
  crew().run(plan);
}

void WorkerPool::parallel_for(size_t count, size_t scratch_bytes,
                              const std::function<void(size_t, std::byte*)>& body) {
  if (count == 0) {
    return;
  }
  const size_t per_task = divide_up(count, max_plan_count);
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
  const auto task_body = [&](size_t task, std::byte* scratch) {
    try {
      for (size_t index = task * per_task; index < std::min(count, (task + 1) * per_task);
           ++index) {
        body(index, scratch);
      }
    } catch (...) {
      if (!failed.exchange(true)) {
        failure = std::current_exception();
      }
    }
  };
  const Step step = make_step(task_body, divide_up(count, per_task));
  run({{&step, 1}, scratch_bytes, &failed});
  if (failure) {
    std::rethrow_exception(failure);
  }
}

}  // namespace idaten::platform
