// Every operator in plain code, for every dtype, summing in double. It is the oracle of the tests,
// the constant folder, and the only implementation of operators that have no kernel.
#pragma once

#include <span>
#include <vector>

#include "ir/schema.h"

namespace idaten::reference {

// Shapes are fixed and have passed the operator's rule. A cache, as input or output, is an f32
// tensor of [pages * page_positions, 2, kv_heads, head_size].
struct Call {
  std::span<const ir::TensorView* const> inputs;  // Null for an absent one.
  std::span<const ir::TensorView> outputs;
  std::byte* scratch = nullptr;  // Of scratch_bytes(), aligned for any scalar.
  std::span<float> state;        // A recurrent operator's pages, each of state_floats().
};

// It looks only at the tensors' types.
size_t scratch_bytes(const ir::Operator& op, const Call& call);
// What it keeps in each recurrent page; 0 for most. It looks only at the inputs' types.
size_t state_floats(const ir::Operator& op, std::span<const ir::TensorView* const> inputs);

// Returns null, or a string literal that says what is wrong with the data, such as an index out of
// range. It neither throws nor allocates, so a step may call it. If and Loop are in control_flow.h.
[[nodiscard]] const char* evaluate(const ir::Operator& op, const Call& call);

// The same for results of these types, which it allocates. Throws InvalidArgument for bad data.
std::vector<ir::Literal> compute(const ir::Operator& op,
                                 std::span<const ir::TensorView* const> inputs,
                                 std::span<const ir::TensorType> results,
                                 std::span<float> state = {});

}  // namespace idaten::reference
