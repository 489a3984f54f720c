// Plain conversion between floats and the stored formats. Kernels do not use it; tests compare
// them with it.
#pragma once

#include <cstddef>
#include <span>

#include "quant/format.h"

namespace idaten::quant {

// `values` is a whole number of blocks. `stored` needs no alignment.
void decode(Format format, const std::byte* stored, std::span<float> values);
void encode(Format format, std::span<const float> values, std::byte* stored);

}  // namespace idaten::quant
