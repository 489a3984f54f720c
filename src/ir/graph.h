// A computation as values and the nodes that make them, in an order they can run in.
#pragma once

#include <cstddef>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "base/shape.h"
#include "ir/operators.h"
#include "quant/stored_tensor.h"

namespace idaten::ir {

using ValueId = size_t;
// In place of an optional input.
inline constexpr ValueId absent = std::numeric_limits<ValueId>::max();

struct TensorType {
  DType dtype;
  Shape shape;
};

struct ValueInfo {
  TensorType type;
  std::string name;  // For messages; inputs and weights have one.
  // A constant's type is f32 whatever format stores it.
  std::optional<quant::StoredTensor> constant;
  bool is_state = false;  // It lives in the KV pages, not in a tensor.
};

struct Node {
  Operator op;
  std::vector<ValueId> inputs;  // Indexed by the operator's Input enumeration.
  ValueId output;
};

class Graph {
 public:
  ValueId add_input(std::string name, const TensorType& type);
  ValueId add_constant(std::string name, quant::StoredTensor tensor);
  // Throws if the inputs do not fit the operator. Optional inputs at the end may be left out.
  ValueId add_node(const Operator& op, std::vector<ValueId> inputs);
  void add_output(ValueId value);

  const ValueInfo& value(ValueId id) const { return values_[id]; }
  const std::vector<ValueInfo>& values() const { return values_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<ValueId>& inputs() const { return inputs_; }
  const std::vector<ValueId>& outputs() const { return outputs_; }

  // The type of every value once the inputs have these shapes. Throws if they do not fit.
  std::vector<TensorType> infer_types(const std::vector<Shape>& input_shapes) const;

 private:
  ValueId add_value(ValueInfo info);

  std::vector<ValueInfo> values_;
  std::vector<Node> nodes_;
  std::vector<ValueId> inputs_;
  std::vector<ValueId> outputs_;
};

}  // namespace idaten::ir
