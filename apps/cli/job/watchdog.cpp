#include "job/watchdog.h"

#include <condition_variable>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "base/numerals.h"

namespace idaten::cli {
namespace {

unsigned patience_seconds() {
  const char* setting = std::getenv("IDATEN_RANK_TIMEOUT");
  const std::string_view text = setting != nullptr ? setting : "60";
  const unsigned seconds = parse_whole_number<unsigned>(text).value_or(0);
  if (seconds == 0) {
    fail(ErrorCode::InvalidArgument,
         "IDATEN_RANK_TIMEOUT is \"{}\"; it must be a whole number of seconds, from 1 up", text);
  }
  return seconds;
}

}  // namespace

Watchdog::Watchdog(std::function<void(std::string_view)> bark)
    : bark_(std::move(bark)),
      patience_(patience_seconds()),
      thread_([this](const std::stop_token& stop) { keep_watch(stop); }) {}

// It counts its own naps and not the time, so that a whole job may be suspended.
void Watchdog::keep_watch(const std::stop_token& stop) const {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any alarm;
  uint64_t seen = 0;
  unsigned naps = 0;
  while (
      !alarm.wait_for(lock, stop, std::chrono::seconds(1), [&] { return stop.stop_requested(); })) {
    const uint64_t turns = turns_.load(std::memory_order_relaxed);
    naps = std::exchange(seen, turns) == turns && turns % 2 == 1 ? naps + 1 : 0;
    if (naps == patience_) {
      bark_(formatted("another rank has not answered for {} s; IDATEN_RANK_TIMEOUT sets this limit",
                      patience_));
    }
  }
}

}  // namespace idaten::cli
