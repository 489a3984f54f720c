#include "frontends/onnx/parser.h"

#include "base/error.h"
#include "base/narrowing.h"
#include "frontends/onnx/wire.h"

namespace idaten::frontends::onnx {
namespace {

// The field numbers of onnx.proto. Fields that are not named here are skipped.
// clang-format off
struct ModelField { enum { Graph = 7, Opset = 8, Function = 25 }; };
struct OpsetField { enum { Domain = 1, Version = 2 }; };
struct GraphField { enum { Node = 1, Initializer = 5, Input = 11, Output = 12, Sparse = 15 }; };
struct NodeField {
  enum { Input = 1, Output = 2, Name = 3, Type = 4, Attribute = 5, Domain = 7, Overload = 8 };
};
struct FunctionField {
  enum { Name = 1, Input = 4, Output = 5, Node = 7, Opset = 9, Domain = 10, Default = 11,
         Overload = 13 };
};
struct AttributeField {
  enum { Name = 1, Float = 2, Integer = 3, String = 4, Tensor = 5, Graph = 6, Floats = 7,
         Integers = 8, Strings = 9, Type = 20, Reference = 21 };
};
struct PortField { enum { Name = 1, Type = 2 }; };
struct TypeField { enum { Tensor = 1 }; };
struct TensorTypeField { enum { ElementType = 1, Shape = 2 }; };
struct ShapeField { enum { Axis = 1 }; };
struct AxisField { enum { Extent = 1, Name = 2 }; };
// clang-format on

// The last field of this number that holds bytes or a message.
std::optional<std::string_view> find_bytes(std::string_view bytes, uint32_t field) {
  std::optional<std::string_view> found;
  for (Message message(bytes); message.next();) {
    if (message.field() == field) {
      found = message.bytes();
    }
  }
  return found;
}

int64_t find_integer(std::string_view bytes, uint32_t field, int64_t otherwise) {
  for (Message message(bytes); message.next();) {
    if (message.field() == field) {
      otherwise = message.integer();
    }
  }
  return otherwise;
}

std::string_view canonical_domain(std::string_view domain) {
  return domain == "ai.onnx" ? "" : domain;
}

void read_opset(std::string_view bytes, int64_t& standard_opset) {
  if (canonical_domain(find_bytes(bytes, OpsetField::Domain).value_or("")).empty()) {
    standard_opset = find_integer(bytes, OpsetField::Version, 0);
  }
}

PortView parse_port(std::string_view bytes) {
  PortView port = {find_bytes(bytes, PortField::Name).value_or("")};
  const auto tensor =
      find_bytes(find_bytes(bytes, PortField::Type).value_or(""), TypeField::Tensor);
  if (!tensor) {
    return port;
  }
  port.element_type = find_integer(*tensor, TensorTypeField::ElementType, 0);
  if (const auto shape = find_bytes(*tensor, TensorTypeField::Shape)) {
    port.shape = {};
    for (Message message(*shape); message.next();) {
      if (message.field() == ShapeField::Axis) {
        const std::string_view axis = message.bytes();
        const int64_t extent = find_integer(axis, AxisField::Extent, -1);
        port.shape.push_back(extent < 0 ? dynamic : checked_size(extent));
        port.axis_names.push_back(find_bytes(axis, AxisField::Name).value_or(""));
      }
    }
  }
  return port;
}

class Parser {
 public:
  explicit Parser(TensorReader& tensors) : tensors_(tensors) {}

  ModelView model() {
    ModelView view;
    bool has_graph = false;
    for (Message message(tensors_.model()); message.next();) {
      if (message.field() == ModelField::Graph) {
        view.graph = graph(message.bytes());
        has_graph = true;
      } else if (message.field() == ModelField::Opset) {
        read_opset(message.bytes(), view.opset);
      } else if (message.field() == ModelField::Function) {
        view.functions.push_back(function(message.bytes()));
      }
    }
    if (!has_graph) {
      fail(ErrorCode::InvalidFile, "not an ONNX model: it has no graph");
    }
    return view;
  }

 private:
  GraphView graph(std::string_view bytes) {
    if (++depth_ > deepest_nesting) {
      fail(ErrorCode::InvalidFile, "graphs are nested more than {} deep", deepest_nesting);
    }
    GraphView view;
    for (Message message(bytes); message.next();) {
      switch (message.field()) {
        case GraphField::Node:
          view.nodes.push_back(node(message.bytes()));
          break;
        case GraphField::Initializer:
          view.constants.push_back(tensors_.view(message.bytes()));
          break;
        case GraphField::Input:
          view.inputs.push_back(parse_port(message.bytes()));
          break;
        case GraphField::Output:
          view.outputs.push_back(parse_port(message.bytes()));
          break;
        case GraphField::Sparse:
          fail(ErrorCode::Unsupported, "sparse initializers are not supported");
        default:
          break;
      }
    }
    --depth_;
    return view;
  }

  NodeView node(std::string_view bytes) {
    NodeView view;
    for (Message message(bytes); message.next();) {
      switch (message.field()) {
        case NodeField::Input:
          view.inputs.push_back(message.bytes());
          break;
        case NodeField::Output:
          view.outputs.push_back(message.bytes());
          break;
        case NodeField::Name:
          view.name = message.bytes();
          break;
        case NodeField::Type:
          view.type = message.bytes();
          break;
        case NodeField::Attribute:
          view.attributes.push_back(attribute(message.bytes()));
          break;
        case NodeField::Domain:
          view.domain = canonical_domain(message.bytes());
          break;
        case NodeField::Overload:
          view.overload = message.bytes();
          break;
        default:
          break;
      }
    }
    return view;
  }

  FunctionView function(std::string_view bytes) {
    FunctionView view;
    view.signature.type = find_bytes(bytes, FunctionField::Name).value_or("");
    view.signature.domain = canonical_domain(find_bytes(bytes, FunctionField::Domain).value_or(""));
    view.signature.overload = find_bytes(bytes, FunctionField::Overload).value_or("");
    for (Message message(bytes); message.next();) {
      switch (message.field()) {
        case FunctionField::Input:
          view.body.inputs.push_back({message.bytes()});
          break;
        case FunctionField::Output:
          view.body.outputs.push_back({message.bytes()});
          break;
        case FunctionField::Node:
          view.body.nodes.push_back(node(message.bytes()));
          break;
        case FunctionField::Opset:
          read_opset(message.bytes(), view.opset);
          break;
        case FunctionField::Default:
          view.signature.attributes.push_back(attribute(message.bytes()));
          break;
        default:
          break;
      }
    }
    return view;
  }

  template <typename T>
  static std::vector<T> list(std::string_view bytes, uint32_t field) {
    std::vector<T> elements;
    for (Message message(bytes); message.next();) {
      if (message.field() != field) {
        continue;
      }
      if constexpr (std::is_arithmetic_v<T>) {
        message.append_to(elements);
      } else {
        elements.push_back(message.bytes());
      }
    }
    return elements;
  }

  // Writers may leave out a value that is zero or empty, so the type says which field to look for.
  AttributeView attribute(std::string_view bytes) {
    const std::string_view name = find_bytes(bytes, AttributeField::Name).value_or("");
    if (const auto reference = find_bytes(bytes, AttributeField::Reference);
        reference && !reference->empty()) {
      return {name, AttributeReference{*reference}};
    }
    // The field of each type has the number after the type's.
    const uint32_t field = static_cast<uint32_t>(find_integer(bytes, AttributeField::Type, 0)) + 1;
    switch (field) {
      case AttributeField::Float: {
        const std::vector<float> values = list<float>(bytes, field);
        return {name, values.empty() ? 0.0F : values.back()};
      }
      case AttributeField::Integer:
        return {name, find_integer(bytes, field, 0)};
      case AttributeField::String:
        return {name, find_bytes(bytes, field).value_or("")};
      case AttributeField::Tensor:
        return {name, tensors_.view(find_bytes(bytes, field).value_or(""))};
      case AttributeField::Graph:
        return {name,
                std::make_shared<const GraphView>(graph(find_bytes(bytes, field).value_or("")))};
      case AttributeField::Floats:
        return {name, list<float>(bytes, field)};
      case AttributeField::Integers:
        return {name, list<int64_t>(bytes, field)};
      case AttributeField::Strings:
        return {name, list<std::string_view>(bytes, field)};
      default:
        return {name};
    }
  }

  TensorReader& tensors_;
  size_t depth_ = 0;
};

}  // namespace

ModelView parse_model(TensorReader& tensors) {
  try {
    return Parser(tensors).model();
  } catch (const protozero::exception& error) {
    fail(ErrorCode::InvalidFile, "not an ONNX model, or a damaged or incomplete one ({})",
         error.what());
  }
}

}  // namespace idaten::frontends::onnx
