// The standard streams, the progress bar and Ctrl-C.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace idaten::cli {

// The bytes of a file or, without one, of standard input.
std::string read_bytes(const std::optional<std::string>& file);
// The same as text: without a byte-order mark, with LF for CRLF, and certain to be UTF-8.
std::string read_text(const std::optional<std::string>& file);
// Whether standard input has bytes to read, now or within `patience`. It takes none of them.
bool input_is_waiting(std::chrono::milliseconds patience = {});

// To standard output, at once. Throws if that fails, as on a full disk.
void print(std::string_view text);
void print_json(const nlohmann::ordered_json& value);
// To standard error. A note that cannot be written is lost, and the work goes on.
void print_note(std::string_view text);
// One line on standard error.
void print_error(std::string_view message);

// "362.1 MiB"
std::string format_bytes(uint64_t bytes);

// On standard error, if that is a terminal. It leaves nothing behind.
class ProgressBar {
 public:
  ProgressBar() = default;
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void show(std::string_view label, uint64_t done, uint64_t total, std::string_view detail);

 private:
  bool visible_ = false;
};

// While it lives, a signal sets a flag instead of ending the process.
class CatchSignal {
 public:
  explicit CatchSignal(int signal);
  ~CatchSignal();
  CatchSignal(const CatchSignal&) = delete;
  CatchSignal& operator=(const CatchSignal&) = delete;

  static std::atomic<bool>& flag();
  // Throws Cancelled.
  static void check();

 private:
  int signal_;
  struct sigaction previous_{};
};

// For work that has to remove a partial file however it is told to stop.
struct CatchTermination {
  CatchSignal interrupt{SIGINT};
  CatchSignal terminate{SIGTERM};
  CatchSignal hang_up{SIGHUP};
};

}  // namespace idaten::cli
