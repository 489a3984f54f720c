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

// The type of a symbolic integer, such as a dynamic extent. It becomes an i64 of rank 0.
inline constexpr std::string_view symbolic_integer = "SymInt";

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

// The tensors that a node reads.
std::vector<size_t> operands_of(const NodeView& node);
// Whether it turns codes into the numbers that they stand for.
bool is_dequantisation(const NodeView& node);

// An input or an output. The IR's has the axes as they lie in memory, so it is row-major.
struct Port {
  size_t tensor = 0;
  std::vector<size_t> order;  // A permutation of the tensor's axes, the outermost first.
};

// Every index of a tensor is in range.
struct GraphView {
  std::vector<TensorView> tensors;
  std::vector<NodeView> nodes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  ModelBytes bytes;
};

}  // namespace idaten::frontends::aten
