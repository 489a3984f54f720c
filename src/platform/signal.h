// Waiting for a condition that other threads make true: spin briefly, then sleep.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <thread>

#include "platform/cpu_control.h"
#include "platform/system.h"

namespace idaten::platform {

// Data this far apart shares no cache line, nor a pair of lines that is fetched together.
inline constexpr size_t cache_distance = 128;

// Returns whether the condition came true before sleeping would have been the better choice.
template <typename Condition>
bool spin_until(const Condition& condition) {
  // Longer than sampling a token, so that workers are still awake for the next one.
  constexpr auto patience = std::chrono::microseconds(1000);
  constexpr int spins_between_yields = 256;
  std::chrono::steady_clock::time_point deadline;
  for (bool first = true;; first = false) {
    for (int spin = 0; spin < spins_between_yields; ++spin) {
      if (condition()) {
        return true;
      }
      relax();
    }
    const auto now = std::chrono::steady_clock::now();
    if (first) {
      deadline = now + patience;
    } else if (now > deadline) {
      return false;
    }
    // With more threads than cores, the one that is waited for may need this core.
    std::this_thread::yield();
  }
}

// The condition must read, and its makers write, sequentially consistent atomics: then either the
// sleeper sees the change or notify() sees the sleeper.
class alignas(cache_distance) Signal {
 public:
  template <typename Condition>
  void wait_until(const Condition& condition) {
    if (spin_until(condition)) {
      return;
    }
    ++sleepers_;
    for (uint32_t seen = changes_; !condition(); seen = changes_) {
      system::wait_for_change(changes_, seen);
    }
    --sleepers_;
  }

  void notify() {
    if (sleepers_ != 0) {
      ++changes_;
      system::wake_all(changes_);
    }
  }

 private:
  std::atomic<uint32_t> sleepers_ = 0;
  std::atomic<uint32_t> changes_ = 0;
};

}  // namespace idaten::platform
