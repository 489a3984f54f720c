// Counts the calls of operator new, which this test program replaces, and makes them fail.
#pragma once

#include <cstddef>

namespace idaten::testing {

// So far, on all threads.
size_t allocations();
size_t live_allocations();

// While it lives, every allocation after the first `allowed` fails.
struct FailingAllocations {
  explicit FailingAllocations(size_t allowed);
  ~FailingAllocations();
  FailingAllocations(const FailingAllocations&) = delete;
  FailingAllocations& operator=(const FailingAllocations&) = delete;
};

}  // namespace idaten::testing
