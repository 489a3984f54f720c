#include "interruption.h"

#include <thread>

namespace idaten::python {
namespace {

// Only the main thread sets it.
std::atomic<std::atomic<bool>*> current_flag = nullptr;
// The handler may be running on another thread when the flag's owner goes on.
std::atomic<int> running_handlers = 0;

void on_interrupt(int /*signal*/) {
  ++running_handlers;
  PyErr_SetInterrupt();
  if (std::atomic<bool>* flag = current_flag) {
    *flag = true;
  }
  --running_handlers;
}

bool would_raise_here() {
  const nb::module_ threading = nb::module_::import_("threading");
  const nb::module_ signal = nb::module_::import_("signal");
  return threading.attr("current_thread")().is(threading.attr("main_thread")()) &&
         signal.attr("getsignal")(SIGINT).is(signal.attr("default_int_handler"));
}

}  // namespace

Interruption::Interruption(std::atomic<bool>& flag) {
  if (current_flag == nullptr && would_raise_here()) {
    current_flag = &flag;
    struct sigaction action = {};
    action.sa_handler = on_interrupt;
    sigaction(SIGINT, &action, &previous_.emplace());
  }
}

Interruption::~Interruption() {
  if (previous_) {
    sigaction(SIGINT, &*previous_, nullptr);
    current_flag = nullptr;
    while (running_handlers != 0) {
      std::this_thread::yield();
    }
  }
}

void check_signals() {
  if (PyErr_CheckSignals() != 0) {
    throw nb::python_error();
  }
}

void stop_download_at_signal(std::string_view /*file*/, uint64_t /*done*/, uint64_t /*total*/) {
  const nb::gil_scoped_acquire gil;
  check_signals();
}

}  // namespace idaten::python
