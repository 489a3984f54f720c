// Plain conversion between floats and the stored formats. Kernels do not use it; tests compare
// them with it.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "quant/format.h"

namespace idaten::quant {

// `values` is a whole number of blocks. `stored` needs no alignment.
void decode(Format format, const std::byte* stored, std::span<float> values);
// Throws unless can_encode(format). `importances` is empty, or says how many times each value's
// squared error counts; only Q6_K heeds it.
void encode(Format format, std::span<const float> values, std::byte* stored,
            std::span<const float> importances = {});
bool can_encode(Format format);

// The index of the first block whose scale or minimum makes weights NaN or infinite. The float
// formats have no scales.
std::optional<size_t> find_bad_scale(Format format, std::span<const std::byte> stored);

}  // namespace idaten::quant
