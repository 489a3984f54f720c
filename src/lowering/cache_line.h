// The cache line that packed weights, state and scratch are laid out by.
#pragma once

#include <cstddef>

namespace idaten::lowering {

// In bytes. The layout of a weights cache depends on it.
inline constexpr size_t cache_line = 64;
inline constexpr size_t line_floats = cache_line / sizeof(float);

}  // namespace idaten::lowering
