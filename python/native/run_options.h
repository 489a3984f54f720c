// ONNX Runtime's RunOptions, through which one thread stops the runs of others.
#pragma once

#include <atomic>
#include <list>
#include <string>

namespace idaten::python {

// Guarded by the GIL.
class RunOptions {
 public:
  // One run's flag. Runs cannot share one, because a run that meets a bad index sets its own.
  class Flag {
   public:
    explicit Flag(RunOptions& options)
        : flags_(options.flags_), own_(flags_.emplace(flags_.end(), options.terminate_)) {}
    ~Flag() { flags_.erase(own_); }
    Flag(const Flag&) = delete;
    Flag& operator=(const Flag&) = delete;

    std::atomic<bool>* get() const { return &*own_; }

   private:
    std::list<std::atomic<bool>>& flags_;
    std::list<std::atomic<bool>>::iterator own_;
  };

  RunOptions() = default;
  RunOptions(const RunOptions&) = delete;
  RunOptions& operator=(const RunOptions&) = delete;

  bool terminate() const { return terminate_; }
  void set_terminate(bool terminate) {
    terminate_ = terminate;
    if (terminate) {
      for (std::atomic<bool>& flag : flags_) {
        flag = true;
      }
    }
  }

  // Accepted, and without effect.
  std::string logid;
  int log_severity_level = -1;
  int log_verbosity_level = 0;

 private:
  bool terminate_ = false;
  std::list<std::atomic<bool>> flags_;
};

}  // namespace idaten::python
