#include "frontends/aten/view.h"

#include <utility>

#include "base/error.h"
#include "frontends/refusals.h"

namespace idaten::frontends::aten {

DType dtype_of(const TensorView& tensor) {
  using enum DType;
  constexpr std::pair<std::string_view, DType> names[] = {
      {"float32", F32}, {"float16", F16},       {"bfloat16", BF16}, {"float64", F64},
      {"int8", I8},     {"int16", I16},         {"int32", I32},     {"int64", I64},
      {"uint8", U8},    {"uint16", U16},        {"uint32", U32},    {"uint64", U64},
      {"bool", Bool},   {symbolic_integer, I64}};
  refuse_if(!tensor.shape.is_ranked(), formatted("a tensor of over {} axes", Shape::max_rank));
  for (const auto& [name, dtype] : names) {
    if (name == tensor.type) {
      return dtype;
    }
  }
  fail(ErrorCode::Unsupported, "a value of type {}", tensor.type);
}

std::vector<size_t> operands_of(const NodeView& node) {
  std::vector<size_t> tensors;
  for (const Argument& argument : node.arguments) {
    for (const Element& element : argument.elements) {
      if (const auto* reference = std::get_if<Reference>(&element)) {
        tensors.push_back(reference->tensor);
      }
    }
  }
  return tensors;
}

}  // namespace idaten::frontends::aten
