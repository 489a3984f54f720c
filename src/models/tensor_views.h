// Tensors that are made from others as they are read, to restate a folder in GGUF's conventions.
#pragma once

#include <functional>
#include <vector>

#include "quant/stacks.h"

namespace idaten::models {

// Matrices or vectors of one shape and format, along a new first axis.
quant::StoredTensor stacked(const std::vector<quant::StoredTensor>& parts);
// A function of each element, in f32.
quant::StoredTensor mapped(const quant::StoredTensor& source, std::function<float(float)> function);
// So a size from a damaged file costs no memory until the weights have confirmed it.
quant::StoredTensor computed_vector(size_t size, std::function<std::vector<float>()> compute);

}  // namespace idaten::models
