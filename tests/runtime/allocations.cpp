#include "runtime/allocations.h"

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <new>

namespace {

std::atomic<size_t> count = 0;
std::atomic<size_t> live = 0;
std::atomic<size_t> limit = SIZE_MAX;

}  // namespace

size_t idaten::testing::allocations() {
  return count;
}

size_t idaten::testing::live_allocations() {
  return live;
}

idaten::testing::FailingAllocations::FailingAllocations(size_t allowed) {
  limit = count + allowed;
}

idaten::testing::FailingAllocations::~FailingAllocations() {
  limit = SIZE_MAX;
}

// A sanitizer brings its own version of each form, so all that pair with one another are replaced.
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  if (count.fetch_add(1, std::memory_order_relaxed) >= limit.load(std::memory_order_relaxed)) {
    return nullptr;
  }
  live.fetch_add(1, std::memory_order_relaxed);
  return std::malloc(bytes == 0 ? 1 : bytes);
}

void* operator new(size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) {
    return memory;
  }
  throw std::bad_alloc();
}

void operator delete(void* memory) noexcept {
  live.fetch_sub(memory != nullptr ? 1 : 0, std::memory_order_relaxed);
  std::free(memory);
}

void operator delete(void* memory, size_t /*bytes*/) noexcept {
  operator delete(memory);
}
