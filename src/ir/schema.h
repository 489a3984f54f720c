// What each operator takes, and the type of what it gives.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace idaten::ir {

inline constexpr size_t max_inputs = 5;

enum class Role {
  Rows,       // Row i of the output reads only row i of it.
  Whole,      // Any row of the output may read any of it.
  Parameter,  // A small constant, used as f32.
  Weight,     // A large constant, used in its stored format.
  State,      // A cache that a StoreKv node names.
};

struct InputSchema {
  std::string_view name;
  std::optional<DType> dtype;  // Empty for any.
  Role role;
  bool optional = false;
};

struct Schema {
  std::string_view name;
  std::vector<InputSchema> inputs;
};

const Schema& schema_of(const Operator& op);

// Null for an absent input.
using InputTypes = std::array<const TensorType*, max_inputs>;

// Shapes may be dynamic. Throws InvalidArgument if they cannot fit the operator.
TensorType infer_type(const Operator& op, const InputTypes& inputs);

}  // namespace idaten::ir
