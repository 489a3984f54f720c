// The names under which callers know the operators, and how attributes set each one up.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "api/attributes.h"

namespace idaten::api {

// The inputs that hold indices, axes or extents, and so do not have the type of the data.
struct IndexInputs {
  size_t first = SIZE_MAX;
  size_t last = first;
  DType dtype = DType::I64;
};

struct NamedOperator {
  std::string_view name;
  // `inputs` has a type for each input given, and null for an absent one.
  ir::Operator (*make)(Attributes& attributes, std::span<const ir::TensorType* const> inputs);
  IndexInputs indices = {};
  // In place of `make`, for an operator that becomes several nodes. It returns the result.
  ir::ValueId (*compose)(ir::Graph& graph, std::span<const ir::ValueId> inputs,
                         Attributes& attributes) = nullptr;
};

std::span<const NamedOperator> named_operators();
// Throws if there is none.
const NamedOperator& find_operator(std::string_view name);

}  // namespace idaten::api
