// A graph of PyTorch's ATen operators, as torch.export gives it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/dtype.h"
#include "base/shape.h"
#include "frontends/model_bytes.h"

namespace idaten::frontends::aten {

// A symbolic integer, such as a dynamic extent, is an i64 of rank 0.
struct TensorView {
  std::string name;
  std::string type;  // As PyTorch spells it: "float32".
  Shape shape;       // Unranked if it has more axes than a Shape holds.
  // A constant's elements in row-major order: a part of the graph's bytes.
  std::optional<std::string_view> data;
  // Those of an int8 matrix may share bytes, the first in the lowest bits. Each row fills its
  // bytes.
  size_t bits = 8;
};

// Throws Unsupported for a type that the IR lacks.
DType dtype_of(const TensorView& tensor);

struct Reference {
  size_t tensor = 0;
};

// None is the monostate. Dtypes, layouts and devices are given by their names.
using Element = std::variant<std::monostate, int64_t, double, std::string, Reference>;

struct Argument {
  std::vector<Element> elements;  // Just one, unless it is a list.
  bool is_list = false;
};

struct NodeView {
  std::string name;
  // "aten.add.Tensor", "aten.relu" for a default overload, or "operator.add" for Python's.
  std::string type;
  std::vector<Argument> arguments;  // In the schema's order, with the defaults filled in.
  std::vector<std::optional<size_t>> outputs;  // The tensors of the results that are used.
};

// Every index of a tensor is in range.
struct GraphView {
  std::vector<TensorView> tensors;
  std::vector<NodeView> nodes;
  std::vector<size_t> inputs;
  std::vector<size_t> outputs;
  ModelBytes bytes;
};

}  // namespace idaten::frontends::aten
