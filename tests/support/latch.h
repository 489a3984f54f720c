// Like std::latch, which loses wake-ups in MinGW's GCC 12.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <mutex>

namespace idaten::testing {

class Latch {
 public:
  explicit Latch(size_t count) : count_(count) {}

  void count_down() {
    const std::lock_guard lock(mutex_);
    if (--count_ == 0) {
      reached_zero_.notify_all();
    }
  }

  void wait() {
    std::unique_lock lock(mutex_);
    reached_zero_.wait(lock, [&] { return count_ == 0; });
  }

  void arrive_and_wait() {
    count_down();
    wait();
  }

 private:
  std::mutex mutex_;
  std::condition_variable reached_zero_;
  size_t count_;
};

}  // namespace idaten::testing
