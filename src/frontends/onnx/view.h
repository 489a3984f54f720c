// An ONNX model as the mapping sees it. An adapter fills these in, from a file or from a host's
// own graph, and keeps alive what they point to.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/graph.h"

namespace idaten::frontends::onnx {

using Names = std::vector<std::string_view>;

struct GraphView;

struct ConstantView {
  std::string_view name;
  int64_t element_type = 0;
  // Integers of under 8 bits are given a byte each.
  std::function<ir::ValueId(ir::Graph&)> add_to;
};

// In a function's body: the attribute of this name that the call has.
struct AttributeReference {
  std::string_view name;
};

struct AttributeView {
  std::string_view name;
  // The first stands for the kinds that no supported operator has.
  std::variant<std::monostate, int64_t, float, std::string_view, std::vector<int64_t>,
               std::vector<float>, Names, ConstantView, std::shared_ptr<const GraphView>,
               AttributeReference>
      value;
};

struct NodeView {
  std::string_view name;
  std::string_view domain;  // Empty for the standard operators.
  std::string_view type;
  std::string_view overload;
  Names inputs;  // Empty names stand for absent inputs and unwanted outputs.
  Names outputs;
  std::vector<AttributeView> attributes;
};

// An input or output of a graph.
struct PortView {
  std::string_view name;
  std::optional<int64_t> element_type;  // Only tensors have one.
  Shape shape = Shape::unranked();
  Names axis_names;
};

struct GraphView {
  std::vector<NodeView> nodes;  // In any order.
  std::vector<ConstantView> constants;
  std::vector<PortView> inputs;
  std::vector<PortView> outputs;
};

struct FunctionView {
  NodeView signature;  // Its attributes are the defaults.
  GraphView body;
  int64_t opset = 0;
};

struct ModelView {
  GraphView graph;
  std::vector<FunctionView> functions;
  int64_t opset = 0;  // Of the standard operators.
};

// Of graphs within graphs and functions within functions. It bounds the stack's depth.
inline constexpr size_t deepest_nesting = 64;

// Of a TensorProto.DataType. Throws Unsupported for those that the IR lacks.
DType to_dtype(int64_t element_type);

// A type that quantised tensors may have.
struct CodeType {
  DType dtype;
  size_t bits;

  bool is_narrow() const { return bits < 8; }
};

// As to_dtype, but integers of 2 and 4 bits are held in i8 or u8.
CodeType to_code_type(int64_t element_type);
bool is_narrow(int64_t element_type);

// The names that a node's subgraphs take from the graphs around them, each once.
Names captured_names(const NodeView& node);

// The nodes in an order they can run in, which is the given one if that can. Throws for a cycle.
std::vector<const NodeView*> running_order(const GraphView& graph);

}  // namespace idaten::frontends::onnx
