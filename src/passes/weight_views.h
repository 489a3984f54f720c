// Weights that are computed as they are read, so that rewriting a graph holds none in memory.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "ir/graph.h"
#include "ir/layout.h"
#include "quant/stored_tensor.h"

namespace idaten::passes {

// The elements that a layout picks from a row-major source in a float format.
quant::StoredTensor strided_view(const quant::StoredTensor& source, const Shape& shape,
                                 const ir::Layout& layout);

// In f32. The rows are cut into as many equal runs as there are factors, and each is scaled by one.
quant::StoredTensor scaled_view(const quant::StoredTensor& source, std::vector<float> factors);

// An f16 or bf16 literal as a weight in that format.
quant::StoredTensor narrow_float_view(std::shared_ptr<const ir::Literal> literal);

// A constant's value for each channel of a result, if it is finite and varies in no other way.
std::optional<std::vector<float>> per_channel(const ir::ValueInfo& value, const Shape& result,
                                              size_t axis);

}  // namespace idaten::passes
