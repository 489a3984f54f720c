#include "frontends/onnx/importer.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <unordered_map>

#include "frontends/onnx/node.h"

namespace idaten::frontends::onnx {
namespace {

// Functions that call each other can describe exponentially many nodes in a few bytes.
constexpr size_t most_nodes = 1'000'000;

// Thrown where a value is needed that an unsupported node would have given.
struct Blocked {};

// The names of one graph, or of one call of a function.
struct Scope {
  Builder& builder;
  int64_t opset;
  std::span<const AttributeView> call_attributes;
  // A name that stands for nothing is blocked; one for an absent value was left out by the call.
  std::unordered_map<std::string_view, std::optional<Value>> values;

  Value operator[](std::string_view name) const {
    if (name.empty()) {
      return {};
    }
    const auto found = values.find(name);
    if (found == values.end()) {
      fail(ErrorCode::InvalidFile, "nothing gives the value '{}'", name);
    }
    if (!found->second) {
      throw Blocked();
    }
    return *found->second;
  }

  Values look_up(const Names& names) const {
    Values found(names.size());
    std::ranges::transform(names, found.begin(),
                           [&](std::string_view name) { return (*this)[name]; });
    return found;
  }
};

// A node without a name goes by that of its first output.
std::string_view label(const NodeView& node) {
  return node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
}

std::string full_type(const NodeView& node) {
  return formatted("{}{}{}", node.domain, node.domain.empty() ? "" : ".", node.type);
}

// The node with the call's attributes in place of references to them.
NodeView resolve_references(NodeView node, std::span<const AttributeView> call) {
  for (AttributeView& attribute : node.attributes) {
    if (const auto* reference = std::get_if<AttributeReference>(&attribute.value)) {
      if (const auto found = std::ranges::find(call, reference->name, &AttributeView::name);
          found != call.end()) {
        attribute.value = found->value;
      }
    }
  }
  std::erase_if(node.attributes, [](const AttributeView& attribute) {
    return std::holds_alternative<AttributeReference>(attribute.value);
  });
  return node;
}

bool has_references(const NodeView& node) {
  return std::ranges::any_of(node.attributes, [](const AttributeView& attribute) {
    return std::holds_alternative<AttributeReference>(attribute.value);
  });
}

class Importer {
 public:
  explicit Importer(const ModelView& model) : model_(model) {
    for (const FunctionView& function : model.functions) {
      functions_[key_of(function.signature)] = &function;
    }
  }

  Model run() {
    Model result;
    Builder builder;
    Scope scope = {builder, model_.opset};
    add_constants(model_.graph, scope);
    for (const PortView& input : model_.graph.inputs) {
      // An input that is also an initializer is a weight.
      if (!scope.values.contains(input.name)) {
        add_input(input, scope);
        result.input_dim_names.emplace_back(input.axis_names.begin(), input.axis_names.end());
      }
    }
    add_nodes(model_.graph, scope);
    for (const PortView& output : model_.graph.outputs) {
      attempt("output", output.name, [&] {
        refuse_if(is_narrow(output.element_type.value_or(0)), "integers of under 8 bits");
      });
    }
    unsupported_.report();
    for (const PortView& output : model_.graph.outputs) {
      builder.graph.add_output(scope[output.name].id, std::string(output.name));
      result.output_dim_names.emplace_back(output.axis_names.begin(), output.axis_names.end());
      result.declared_output_shapes.push_back(output.shape);
    }
    result.graph = std::move(builder.graph);
    return result;
  }

 private:
  using FunctionKey = std::tuple<std::string_view, std::string_view, std::string_view>;

  static FunctionKey key_of(const NodeView& node) {
    return {node.domain, node.type, node.overload};
  }

  const FunctionView* find_function(const NodeView& node) const {
    const auto found = functions_.find(key_of(node));
    return found != functions_.end() ? found->second : nullptr;
  }

  // Whether `action` succeeded. If it was unsupported that is noted; other errors end the import.
  template <typename Action>
  bool attempt(std::string_view kind, std::string_view name, const Action& action) {
    const size_t depth = depth_;
    try {
      action();
      return true;
    } catch (const Blocked&) {
      depth_ = depth;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::Unsupported) {
        // Only the innermost node is named, so that the message stays short.
        if (std::exchange(error_has_subject_, true)) {
          throw;
        }
        fail(error.code(), "{} '{}': {}", kind, name, error.what());
      }
      depth_ = depth;
      unsupported_.note(formatted("{} with {}", kind, error.what()), name);
    }
    return false;
  }

  void add_input(const PortView& input, Scope& scope) {
    std::optional<Value>& value = scope.values[input.name];
    attempt("input", input.name, [&] {
      refuse_if(!input.element_type, "a type other than a tensor");
      value = scope.builder.input(std::string(input.name),
                                  {to_dtype(*input.element_type), input.shape});
    });
  }

  void add_constants(const GraphView& graph, Scope& scope) {
    scope.values.reserve(graph.constants.size() + graph.nodes.size());
    for (const ConstantView& constant : graph.constants) {
      std::optional<Value>& value = scope.values[constant.name] = std::nullopt;
      attempt("initializer", constant.name,
              [&] { value = constants_.add(scope.builder, constant); });
    }
  }

  void add_nodes(const GraphView& graph, Scope& scope) {
    for (const NodeView* node : running_order(graph)) {
      if (has_references(*node)) {
        add_node(resolve_references(*node, scope.call_attributes), scope);
      } else {
        add_node(*node, scope);
      }
    }
  }

  void add_node(const NodeView& node, Scope& scope) {
    if (++node_count_ > most_nodes) {
      fail(ErrorCode::InvalidFile, "the model expands to more than {} nodes", most_nodes);
    }
    Values results;
    const bool mapped = attempt(node.type, label(node), [&] {
      results = map(node, scope);
      for (size_t index = 0; index < node.outputs.size(); ++index) {
        require(node.outputs[index].empty() || (index < results.size() && results[index]),
                "fewer outputs");
      }
    });
    if (!mapped) {
      note_unknown_operators(node, 0);
    }
    results.resize(node.outputs.size());
    for (size_t index = 0; index < results.size(); ++index) {
      scope.values[node.outputs[index]] = mapped ? std::optional(results[index]) : std::nullopt;
    }
  }

  Values map(const NodeView& view, Scope& scope) {
    if (const FunctionView* function = find_function(view)) {
      std::vector<AttributeView> attributes = view.attributes;
      std::ranges::copy(function->signature.attributes, std::back_inserter(attributes));
      Scope inner = {scope.builder, function->opset != 0 ? function->opset : scope.opset,
                     attributes};
      Values arguments = scope.look_up(view.inputs);
      arguments.resize(std::max(arguments.size(), function->body.inputs.size()));
      return inline_graph(function->body, inner, arguments);
    }
    const Mapping* mapping = find_mapping(view);
    if (mapping == nullptr) {
      throw Blocked();
    }
    require(scope.opset > 0 || !view.domain.empty(), "the model to name its opset");
    if (scope.opset > newest_opset) {
      fail(ErrorCode::Unsupported, "opset {}, which is newer than {}", scope.opset, newest_opset);
    }
    const Names captured = captured_names(view);
    Node node(view, scope.builder, constants_, scope.opset);
    node.inputs = scope.look_up(view.inputs);
    for (const Value input : node.inputs) {
      refuse_if(input && !mapping->takes_narrow_integers && constants_.type_of(input).is_narrow(),
                "integers of under 8 bits");
    }
    node.captured = scope.look_up(captured);
    node.inline_graph = [&](const GraphView& graph, Builder& builder, const Values& arguments,
                            const Values& values) {
      Scope inner = {builder, scope.opset, scope.call_attributes};
      for (size_t index = 0; index < captured.size(); ++index) {
        inner.values[captured[index]] = values[index];
      }
      Values outputs = inline_graph(graph, inner, arguments);
      require(std::ranges::count(outputs, ir::absent, &Value::id) == 0,
              "subgraphs whose outputs are named");
      builder.node_name = label(view);
      return outputs;
    };
    scope.builder.node_name = label(view);
    Values results = mapping->map(node);
    node.check_all_read();
    return results;
  }

  Values inline_graph(const GraphView& graph, Scope& scope, const Values& arguments) {
    if (++depth_ > deepest_nesting) {
      fail(ErrorCode::InvalidFile, "functions and graphs are nested more than {} deep",
           deepest_nesting);
    }
    if (arguments.size() != graph.inputs.size()) {
      fail(ErrorCode::InvalidFile, "its body takes {} inputs, not {}", graph.inputs.size(),
           arguments.size());
    }
    add_constants(graph, scope);
    for (size_t index = 0; index < arguments.size(); ++index) {
      scope.values[graph.inputs[index].name] = arguments[index];
    }
    add_nodes(graph, scope);
    --depth_;
    Values outputs(graph.outputs.size());
    std::ranges::transform(graph.outputs, outputs.begin(),
                           [&](const PortView& output) { return scope[output.name]; });
    return outputs;
  }

  // A node that could not be mapped is judged by its type, and by those of the nodes within it.
  void note_unknown_operators(const NodeView& node, size_t depth) {
    std::vector<const GraphView*> bodies;
    if (const FunctionView* function = find_function(node)) {
      bodies.push_back(&function->body);
    } else if (find_mapping(node) == nullptr) {
      unsupported_.note(full_type(node), label(node));
    }
    for (const AttributeView& attribute : node.attributes) {
      if (const auto* graph = std::get_if<std::shared_ptr<const GraphView>>(&attribute.value)) {
        bodies.push_back(graph->get());
      }
    }
    for (const GraphView* body : bodies) {
      if (depth < deepest_nesting && searched_.insert(body).second) {
        for (const NodeView& inner : body->nodes) {
          note_unknown_operators(inner, depth + 1);
        }
      }
    }
  }

  const ModelView& model_;
  Constants constants_;
  std::map<FunctionKey, const FunctionView*> functions_;
  Refusals unsupported_;
  std::set<const GraphView*> searched_;
  size_t depth_ = 0;
  size_t node_count_ = 0;
  bool error_has_subject_ = false;
};

}  // namespace

Model import_model(const ModelView& model) {
  return Importer(model).run();
}

}  // namespace idaten::frontends::onnx
