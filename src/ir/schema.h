// What each operator takes, and the types of what it gives.
#pragma once

#include <algorithm>
#include <span>
#include <string_view>
#include <vector>

#include "ir/operators.h"
#include "ir/tensor.h"

namespace idaten::ir {

enum class Role {
  Data,
  Shape,   // Its elements decide a result's shape, so a plan cannot be made before they are known.
  Weight,  // An f32 constant that is used in its stored format.
  State,   // A cache that a StoreKv node names.
};

struct InputSchema {
  std::string_view name;
  Role role = Role::Data;
  bool optional = false;
};

struct Schema {
  std::string_view name;
  std::vector<InputSchema> inputs;
  bool variadic = false;  // The last input stands for any number, none included.

  const InputSchema& input(size_t index) const {
    return inputs[std::min(index, inputs.size() - 1)];
  }
};

const Schema& schema_of(const Operator& op);

struct Operand {
  const TensorType* type = nullptr;  // Null for an absent input.
  const Literal* value = nullptr;    // Null unless it is known.
};

// Given fixed shapes and the values of the Shape inputs, the results are fixed too, except those of
// If and Loop. Given less, they say what follows from it. Throws if the inputs cannot fit.
std::vector<TensorType> infer_types(const Operator& op, std::span<const Operand> inputs);

}  // namespace idaten::ir
