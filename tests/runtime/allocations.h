// Counts the calls of operator new, which this test program replaces.
#pragma once

#include <cstddef>

namespace idaten::testing {

// So far, on all threads.
size_t allocations();

}  // namespace idaten::testing
