#include "text/chat/budget.h"

#include <algorithm>

#include "base/error.h"

namespace idaten::text::jinja {
namespace {

thread_local Budget* active = nullptr;

}  // namespace

Budget::Budget() {
  active = this;
}

Budget::~Budget() {
  active = nullptr;
}

void Budget::fit_to_request(size_t messages) {
  const uint64_t pairs = uint64_t{messages} * messages;
  steps_ = std::min(limits::least_steps + 100 * (work_ / step_cost) + 10 * pairs, steps_);
}

void Budget::spend(uint64_t cost) {
  if (active == nullptr) {
    return;
  }
  active->work_ += cost;
  if (active->work_ > active->steps_ * step_cost) {
    fail(ErrorCode::InvalidArgument, "rendering takes more than the limit of {} steps",
         active->steps_);
  }
}

void Budget::allocate(size_t bytes) {
  if (active == nullptr) {
    return;
  }
  if (bytes > limits::memory_bytes - active->memory_) {
    fail(ErrorCode::InvalidArgument, "rendering needs more than the limit of {} MiB of memory",
         limits::memory_bytes >> 20);
  }
  spend(step_cost + bytes);
  active->memory_ += bytes;
}

void Budget::release(size_t bytes) noexcept {
  if (active != nullptr) {
    active->memory_ -= bytes;
  }
}

Budget::Level::Level() {
  spend_steps(1);
  if (++active->depth_ > limits::evaluation_depth) {
    fail(ErrorCode::InvalidArgument, "recursion goes deeper than the limit of {} levels",
         limits::evaluation_depth);
  }
}

Budget::Level::~Level() {
  --active->depth_;
}

}  // namespace idaten::text::jinja
