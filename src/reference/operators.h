// Every operator in plain code, summing in double. It is the oracle of the tests, and the only
// implementation of operators that have no kernel.
#pragma once

#include <array>

#include "ir/schema.h"
#include "ir/tensor_view.h"

namespace idaten::reference {

// An absent input has no data. Constants are f32. A cache, as input or output, is an f16 tensor of
// [pages * page_positions, 2, kv_heads, head_size].
using Inputs = std::array<ir::TensorView, ir::max_inputs>;

// Returns false if an index is out of range. Allocates nothing, so a step may call it.
[[nodiscard]] bool evaluate(const ir::Operator& op, const Inputs& inputs,
                            const ir::TensorView& out);

}  // namespace idaten::reference
