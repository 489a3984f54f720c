// The names under which callers know the operators, and how attributes set each one up.
#pragma once

#include <span>
#include <string_view>

#include "api/attributes.h"

namespace idaten::api {

struct NamedOperator {
  std::string_view name;
  // `inputs` has a type for each input given, and null for an absent one.
  ir::Operator (*make)(Attributes& attributes, std::span<const ir::TensorType* const> inputs);
};

std::span<const NamedOperator> named_operators();

}  // namespace idaten::api
