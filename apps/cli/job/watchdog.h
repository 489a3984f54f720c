// Notices a collective that never ends. mpirun sees a process die, but not a host that freezes or
// a cable that is pulled.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <string_view>
#include <thread>

namespace idaten::cli {

class Watchdog {
 public:
  // `bark` is called on another thread once a wait has lasted for IDATEN_RANK_TIMEOUT seconds.
  // Throws if that is no positive whole number.
  explicit Watchdog(std::function<void(std::string_view reason)> bark);

  // From one thread at a time.
  template <typename Wait>
  void watch(const Wait& wait) {
    turns_.fetch_add(1, std::memory_order_relaxed);
    wait();
    turns_.fetch_add(1, std::memory_order_relaxed);
  }

 private:
  void keep_watch(const std::stop_token& stop) const;

  std::function<void(std::string_view)> bark_;
  unsigned patience_;
  std::atomic<uint64_t> turns_ = 0;  // Odd during a wait.
  std::jthread thread_;
};

}  // namespace idaten::cli
