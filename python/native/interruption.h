// Lets Ctrl-C stop native work, although Python runs its handlers only between bytecodes.
#pragma once

#include <atomic>
#include <csignal>
#include <cstdint>
#include <optional>
#include <string_view>

#include "interpreter.h"

namespace idaten::python {

// While it lives, Ctrl-C also sets the flag, if it is going to raise KeyboardInterrupt in this
// thread. A program's own handler may want the work to go on, so it is left alone.
class Interruption {
 public:
  explicit Interruption(std::atomic<bool>& flag);
  ~Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;

 private:
  std::optional<struct sigaction> previous_;
};

// Runs Python's handlers for the signals that have come, and throws what they raise.
void check_signals();
// The same as the progress callback of a download, which runs without the GIL.
void stop_download_at_signal(std::string_view file, uint64_t done, uint64_t total);

// Calls work() without the GIL. Once Ctrl-C has set `flag`, it may return or throw.
template <typename Work>
void run_interruptibly(std::atomic<bool>& flag, const Work& work) {
  flag = false;
  try {
    const Interruption interruption(flag);
    check_signals();
    const ReleasedGil released;
    work();
  } catch (...) {
    check_signals();
    throw;
  }
  check_signals();
}

}  // namespace idaten::python
