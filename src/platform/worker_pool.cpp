#include "platform/worker_pool.h"

#include <algorithm>
#include <deque>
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
#include "platform/system.h"
#include "platform/topology.h"

namespace idaten::platform {
namespace {

// One for each thread.
std::vector<Seat> seats_of(const WorkerLayout& layout) {
  const size_t groups = layout.groups.size();
  const size_t teams = std::min(groups, layout.threads);
  std::vector<Seat> seats;
  for (size_t team = 0; team < teams; ++team) {
    const size_t first = team * groups / teams;
    for (size_t rank = 0; rank < layout.groups[first].workers; ++rank) {
      seats.push_back({first, rank, (team + 1) * groups / teams - first});
    }
  }
  return seats;
}

// Lets workers into a plan, and tells when they have all left it. Each group has its own, so that
// entering stays within the node.
class Gate {
 public:
  void open() {
    state_ += one_plan + is_open;
    opened_.notify();
  }

  void close() { state_ -= is_open; }

  void wait_until_empty() {
    emptied_.wait_until([&] { return state_ % is_open == 0; });
  }

  void dismiss() {
    dismissed_ = true;
    opened_.notify();
  }

  // Calls `work` once for each plan that this thread is in time for, until it is dismissed.
  template <typename Work>
  void attend(const Work& work) {
    uint64_t last_plan = 0;
    while (!dismissed_) {
      uint64_t state = 0;
      opened_.wait_until([&] {
        state = state_;
        return dismissed_ || ((state & is_open) != 0 && state / one_plan != last_plan);
      });
      if (!dismissed_ && state_.compare_exchange_strong(state, state + 1)) {
        last_plan = state / one_plan;
        work();
        --state_;
        emptied_.notify();
      }
    }
  }

 private:
  // The state counts plans in its high bits and the workers inside in its low bits.
  static constexpr uint64_t is_open = uint64_t{1} << 16;
  static constexpr uint64_t one_plan = 2 * is_open;

  Signal opened_;
  Signal emptied_;
  std::atomic<uint64_t> state_ = 0;
  std::atomic<bool> dismissed_ = false;
};

// Loops whose bodies may throw, as the steps of one plan.
class Loops {
 public:
  using Body = std::function<void(size_t group, size_t index, std::byte* scratch)>;

  explicit Loops(Body body) : body_(std::move(body)) {}

  void add(size_t group, size_t count) {
    if (count != 0) {
      const Loop& loop = loops_.emplace_back(Loop{this, group, count});
      steps_.push_back(make_step(loop, divide_up(count, loop.per_task)));
      steps_.back().group = group;
    }
  }

  void run(WorkerPool& pool, size_t scratch_bytes) {
    if (!steps_.empty()) {
      pool.run({steps_, scratch_bytes, &failed_});
    }
    if (failure_) {
      std::rethrow_exception(failure_);
    }
  }

 private:
  struct Loop {
    Loops* owner;
    size_t group;
    size_t count;
    size_t per_task = divide_up(count, max_plan_count);

    void operator()(size_t task, std::byte* scratch) const {
      try {
        const size_t end = std::min(count, (task + 1) * per_task);
        for (size_t index = task * per_task; index < end; ++index) {
          owner->body_(group, index, scratch);
        }
      } catch (...) {
        if (!owner->failed_.exchange(true)) {
          owner->failure_ = std::current_exception();
        }
      }
    }
  };

  Body body_;
  std::deque<Loop> loops_;
  std::vector<Step> steps_;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
};

}  // namespace

// The threads of one process, and the state they share.
class WorkerPool::Crew {
 public:
  Crew(const WorkerLayout& layout, const HostLoop& host)
      : run_(layout.groups),
        host_(host),
        groups_(layout.groups),
        seats_(seats_of(layout)),
        gates_(groups_.size()),
        scratch_(seats_.size()) {
    try {
      for (size_t thread = 1; thread < seats_.size() && !host; ++thread) {
        threads_.emplace_back(&Crew::serve, this, thread);
      }
    } catch (const std::system_error& error) {
      dismiss();
      fail(ErrorCode::OutOfMemory, "cannot start {} threads: {}", layout.threads, error.what());
    } catch (...) {
      dismiss();
      throw;
    }
  }

  ~Crew() { dismiss(); }

  bool is_in_this_process() const { return process_ == system::process_id(); }

  void run(const Plan& plan) {
    const std::lock_guard lock(turn_);
    for (size_t thread = 0; thread < seats_.size(); ++thread) {
      if (scratch_[thread].size() < plan.scratch_bytes) {
        scratch_[thread] = Buffer(plan.scratch_bytes, groups_[seats_[thread].group].node);
      }
    }
    if (plan.steps.empty()) {
      return;
    }
    const ThreadBinding binding(groups_[0].cpus);
    const FlushDenormals flush;
    const KeepTileConfig tiles;
    run_.start(plan);
    const auto is_tiny = [](const Step& step) { return step.tasks == 1; };
    if (groups_.size() == 1 && (seats_.size() == 1 || std::ranges::all_of(plan.steps, is_tiny))) {
      run_.work(seats_[0], scratch_[0].data());
    } else if (host_) {
      run_on_host();
    } else {
      run_on_threads();
    }
  }

 private:
  void run_on_host() {
    // Seats go by arrival, so that the first worker is there whichever index the host starts with.
    arrivals_ = 0;
    const auto attend = [](void* context, size_t /*index*/) {
      Crew& crew = *static_cast<Crew*>(context);
      const size_t thread = crew.arrivals_++;
      const FlushDenormals flush;
      const KeepTileConfig tiles;
      crew.run_.work(crew.seats_[thread], crew.scratch_[thread].data());
    };
    host_(seats_.size(), attend, this);
  }

  void run_on_threads() {
    std::ranges::for_each(gates_, &Gate::open);
    run_.work(seats_[0], scratch_[0].data());
    run_.wait_for_all_groups();
    // The plan is the caller's, so nobody may still be reading it on return.
    std::ranges::for_each(gates_, &Gate::close);
    std::ranges::for_each(gates_, &Gate::wait_until_empty);
  }

  void serve(size_t thread) {
    const Seat seat = seats_[thread];
    const ThreadBinding binding(groups_[seat.group].cpus);
    const FlushDenormals flush;
    gates_[seat.group].attend([&] { run_.work(seat, scratch_[thread].data()); });
  }

  void dismiss() {
    std::ranges::for_each(gates_, &Gate::dismiss);
    std::ranges::for_each(threads_, &std::thread::join);
  }

  PlanRun run_;
  const HostLoop& host_;
  std::atomic<size_t> arrivals_ = 0;
  uint64_t process_ = system::process_id();
  std::mutex turn_;
  std::span<const WorkerGroup> groups_;
  std::vector<Seat> seats_;
  std::vector<Gate> gates_;
  std::vector<Buffer> scratch_;
  std::vector<std::thread> threads_;
};

WorkerPool::WorkerPool(WorkerLayout layout) : layout_(std::move(layout)) {
  check_layout(layout_);
  // A thread stays on one node, so the memory of all the groups that it serves belongs there.
  for (const Seat& seat : seats_of(layout_)) {
    const auto first = layout_.groups.begin() + static_cast<ptrdiff_t>(seat.group);
    std::fill_n(first + 1, seat.groups - 1, *first);
  }
  crew_ = std::make_unique<Crew>(layout_, host_).release();
}

WorkerPool::WorkerPool(size_t workers, HostLoop host)
    : layout_{{WorkerGroup{workers}}, workers}, host_(std::move(host)) {
  check_layout(layout_);
  crew_ = std::make_unique<Crew>(layout_, host_).release();
}

WorkerPool::~WorkerPool() {
  if (crew_.load()->is_in_this_process()) {
    delete crew_.load();
  }
}

WorkerPool::Crew& WorkerPool::crew() {
  Crew* current = crew_;
  if (!current->is_in_this_process()) {
    auto fresh = std::make_unique<Crew>(layout_, host_);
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
  Loops loops([&](size_t /*group*/, size_t index, std::byte* scratch) { body(index, scratch); });
  loops.add(all_groups, count);
  loops.run(*this, scratch_bytes);
}

void WorkerPool::parallel_for_groups(std::span<const size_t> counts, size_t scratch_bytes,
                                     const std::function<void(size_t, size_t, std::byte*)>& body) {
  if (counts.size() != groups().size()) {
    fail(ErrorCode::InvalidArgument, "there are {} loops for {} groups of workers", counts.size(),
         groups().size());
  }
  Loops loops(std::cref(body));
  for (size_t group = 0; group < counts.size(); ++group) {
    loops.add(group, counts[group]);
  }
  loops.run(*this, scratch_bytes);
}

}  // namespace idaten::platform
