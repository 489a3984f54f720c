#include "frontends/tflite/importer.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "frontends/tflite/node.h"
#include "frontends/tflite/tensors.h"

namespace idaten::frontends::tflite {
namespace {

// Subgraphs that call each other can describe exponentially many nodes in a few bytes.
constexpr size_t most_nodes = 1'000'000;
constexpr size_t deepest_nesting = 64;

// The tensors of one call of a subgraph.
struct Scope {
  const SubgraphView& graph;
  Reader& reader;
  std::unordered_map<int32_t, Operand> given;

  Operand operator[](int32_t index) const {
    if (index == omitted) {
      return {};
    }
    if (const auto found = given.find(index); found != given.end()) {
      return found->second;
    }
    const TensorView& tensor = graph.tensors[index];
    if (!is_constant(tensor)) {
      fail(ErrorCode::InvalidFile, "nothing gives tensor '{}' before it is used", tensor.name);
    }
    return {.tensor = &tensor, .subgraph = &graph};
  }

  void give(int32_t index, const Operand& result) {
    given[index] = reader.store(result, graph.tensors[index], graph);
  }

  // As an input of the graph. A tensor whose type the IR lacks refuses when it is read.
  void declare(int32_t index, const std::string& name, const Shape& shape) {
    const TensorView& tensor = graph.tensors[index];
    given[index] = {
        tensor.type->dtype ? reader.builder.input(name, {*tensor.type->dtype, shape}) : Value{},
        Form::Plain, &tensor, &graph};
  }
};

TensorDetails describe(const SubgraphView& graph, int32_t index) {
  const TensorView& tensor = graph.tensors[index];
  refuse_if(tensor.type->dtype && tensor.type->bits < 8, "integers of under 8 bits");
  const Quantisation& quantisation = tensor.quantisation;
  return {static_cast<size_t>(index), tensor.name,         dtype_of(tensor),   shape_of(tensor),
          varying_shape_of(tensor),   quantisation.scales, quantisation.zeros, quantisation.axis};
}

Signature find_signature(const ModelView& model, std::string_view key) {
  if (key.ends_with('/')) {
    key.remove_suffix(1);
  }
  if (key.empty()) {
    return {};
  }
  std::string keys;
  for (const Signature& signature : model.signatures) {
    if (signature.key == key) {
      return signature;
    }
    keys += (keys.empty() ? "" : ", ") + signature.key;
  }
  fail(ErrorCode::NotFound, "the model has no signature '{}'; it has {}", key,
       keys.empty() ? "none" : keys);
}

// Gives each tensor's name in the signature, or else its own. A tensor may be listed under several.
class PortNames {
 public:
  explicit PortNames(const Signature::Ports& ports) {
    for (const auto& [name, tensor] : ports) {
      names_.emplace(tensor, name);
    }
  }

  std::string take(const SubgraphView& graph, int32_t tensor) {
    auto entry = names_.extract(tensor);
    return entry ? entry.mapped() : graph.tensors[tensor].name;
  }

 private:
  std::multimap<size_t, std::string> names_;
};

class Importer {
 public:
  Importer(const ModelView& model, bool carries_state)
      : model_(model), variables_(main_, carries_state) {}

  Model run(const LoadOptions& options) {
    const Signature signature = find_signature(model_, options.part);
    Model result = {.is_tflite = true, .signatures = model_.signatures};
    Reader reader(main_, model_.bytes, constants_);
    Scope scope = {model_.subgraphs[signature.subgraph], reader};
    calls_.push_back(&scope.graph);
    add_inputs(scope, PortNames(signature.inputs), options.input_shapes, result);
    add_nodes(scope);
    add_outputs(scope, PortNames(signature.outputs), result);
    unsupported_.report();
    result.initial_state = variables_.finish();
    result.input_dim_names.resize(main_.graph.inputs().size());
    result.output_dim_names.resize(main_.graph.outputs().size());
    result.declared_output_shapes.resize(main_.graph.outputs().size(), Shape::unranked());
    result.graph = std::move(main_.graph);
    return result;
  }

 private:
  // Whether `action` succeeded. If it was unsupported that is noted; other errors end the import.
  template <typename Action>
  bool attempt(std::string_view kind, std::string_view name, const Action& action) {
    const size_t depth = calls_.size();
    try {
      action();
      return true;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::Unsupported) {
        // Only the innermost node is named, so that the message stays short.
        if (std::exchange(error_has_subject_, true)) {
          throw;
        }
        unsupported_.report();  // What stands in for a missing result may be the cause.
        fail(error.code(), "{} '{}': {}", kind, name, error.what());
      }
      if (error_has_subject_) {
        throw;
      }
      calls_.resize(depth);
      unsupported_.note(formatted("{} with {}", kind, error.what()), name);
    }
    return false;
  }

  void add_inputs(Scope& scope, PortNames names, const std::vector<Shape>& shapes, Model& result) {
    const std::vector<int32_t>& inputs = scope.graph.inputs;
    if (!shapes.empty() && shapes.size() != inputs.size()) {
      fail(ErrorCode::InvalidArgument, "{} shapes are given for {} inputs", shapes.size(),
           inputs.size());
    }
    for (size_t position = 0; position < inputs.size(); ++position) {
      const std::string name = names.take(scope.graph, inputs[position]);
      Shape shape = Shape::unranked();
      attempt("input", name, [&] {
        TensorDetails details = describe(scope.graph, inputs[position]);
        shape = shapes.empty() ? details.shape_signature : shapes[position];
        details.shape = shape.is_fixed() ? shape : details.shape;
        result.input_details.push_back(std::move(details));
      });
      scope.declare(inputs[position], name, shape);
    }
  }

  void add_outputs(Scope& scope, PortNames names, Model& result) {
    for (const int32_t index : scope.graph.outputs) {
      const std::string name = names.take(scope.graph, index);
      attempt("output", name, [&] {
        result.output_details.push_back(describe(scope.graph, index));
        scope.reader.builder.graph.add_output(scope.reader.read(scope[index], {}, false).id, name);
      });
    }
  }

  void add_nodes(Scope& scope) {
    for (const NodeView& view : scope.graph.nodes) {
      // A node has no name, and goes by that of its first output.
      const std::string name = view.outputs.empty()
                                   ? formatted("node {}", &view - scope.graph.nodes.data())
                                   : scope.graph.tensors[view.outputs[0]].name;
      const Mapping* mapping = find_mapping(view);
      if (mapping == nullptr) {
        unsupported_.note(view.type.empty() ? "an unknown operator"
                                            : formatted("{}{}", view.is_custom ? "custom " : "",
                                                        view.type.substr(0, 256)),
                          name);
      } else if (attempt(view.type, name, [&] { add_node(view, *mapping, name, scope); })) {
        continue;
      }
      // With stand-ins for its results, the nodes after it can be judged too.
      for (const int32_t output : view.outputs) {
        Shape shape = Shape::unranked();
        attempt(view.type, name, [&] { shape = shape_of(scope.graph.tensors[output]); });
        scope.declare(output, name, shape);
      }
    }
  }

  void add_node(const NodeView& view, const Mapping& mapping, const std::string& name,
                Scope& scope) {
    Builder& builder = scope.reader.builder;
    Node node = {view, view.options, scope.graph, builder, scope.reader, variables_};
    for (const int32_t input : view.inputs) {
      node.operands.push_back(scope[input]);
    }
    node.inline_subgraph = [&](int32_t index, Builder& into, const Values& arguments) {
      Reader other(into, model_.bytes, constants_);
      Values outputs = inline_subgraph(index, &into == &builder ? scope.reader : other, arguments);
      builder.node_name = name;
      return outputs;
    };
    builder.node_name = name;
    const Results results = mapping.map(node);
    require(results.size() >= view.outputs.size(), "fewer outputs");
    for (size_t index = 0; index < view.outputs.size(); ++index) {
      scope.give(view.outputs[index], results[index]);
    }
  }

  Values inline_subgraph(int32_t index, Reader& reader, const Values& arguments) {
    if (index < 0 || index >= std::ssize(model_.subgraphs)) {
      fail(ErrorCode::InvalidFile, "it refers to subgraph {}, but there are {}", index,
           model_.subgraphs.size());
    }
    Scope scope = {model_.subgraphs[index], reader};
    const SubgraphView& graph = scope.graph;
    if (calls_.size() > deepest_nesting || std::ranges::count(calls_, &graph) != 0) {
      fail(ErrorCode::InvalidFile, "subgraph {} calls itself, or is nested more than {} deep",
           index, deepest_nesting);
    }
    inlined_nodes_ += graph.nodes.size() + 1;
    if (inlined_nodes_ > most_nodes) {
      fail(ErrorCode::InvalidFile, "the model expands to more than {} nodes", most_nodes);
    }
    if (arguments.size() != graph.inputs.size()) {
      fail(ErrorCode::InvalidFile, "subgraph {} takes {} inputs, not {}", index,
           graph.inputs.size(), arguments.size());
    }
    for (size_t position = 0; position < arguments.size(); ++position) {
      scope.give(graph.inputs[position], {arguments[position]});
    }
    calls_.push_back(&graph);
    add_nodes(scope);
    calls_.pop_back();
    Values outputs;
    for (const int32_t output : graph.outputs) {
      outputs.push_back(reader.read(scope[output], {}, false));
    }
    return outputs;
  }

  const ModelView& model_;
  Builder main_;
  Variables variables_;
  Reader::Constants constants_;
  Refusals unsupported_;
  std::vector<const SubgraphView*> calls_;  // Those that are being mapped, outermost first.
  size_t inlined_nodes_ = 0;
  bool error_has_subject_ = false;
};

}  // namespace

Model import_model(const ModelView& model, const LoadOptions& options) {
  check_expansion(model);
  return Importer(model, options.carries_state).run(options);
}

}  // namespace idaten::frontends::tflite
