#include "litert/host_graph.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "base/error.h"
#include "frontends/tflite/importer.h"
#include "frontends/tflite/tensors.h"
#include "litert/builtin_options.h"

namespace idaten::integrations::litert {
namespace {

using namespace frontends::tflite;

template <typename To = int32_t, typename From>
std::vector<To> to_vector(const Array<From>* array) {
  const std::span<const From> values = elements(array);
  return {values.begin(), values.end()};
}

// The host states no version. Were a tensor larger than abi.h says, pointers and sizes would turn
// up where the later tensors have their enumerations.
void check_layout(std::span<const Tensor> tensors) {
  const auto is_small = [](auto number) { return static_cast<unsigned>(number) < 256; };
  for (const Tensor& tensor : tensors) {
    if (!is_small(tensor.type) || !is_small(tensor.allocation) ||
        !is_small(tensor.quantisation_kind)) {
      fail(ErrorCode::Unsupported,
           "this version of the host lays out its tensors differently from LiteRT 2.4");
    }
  }
}

// Files number the types differently.
const ElementType& type_of(const Tensor& tensor) {
  constexpr int f32 = 1;
  constexpr int f16 = 10;
  const bool is_same = tensor.type > f32 && tensor.type < f16;
  return element_type(tensor.type == f16 ? 1 : is_same ? tensor.type : tensor.type - 1);
}

Quantisation quantisation_of(const Tensor& tensor, size_t tensor_count) {
  if (tensor.quantisation_kind == QuantisationKind::None || tensor.quantisation == nullptr) {
    return {};
  }
  if (tensor.quantisation_kind == QuantisationKind::Affine) {
    const auto& affine = *static_cast<const AffineQuantisation*>(tensor.quantisation);
    return {to_vector<float>(affine.scales), to_vector<int64_t>(affine.zeros), affine.axis};
  }
  if (tensor.quantisation_kind == QuantisationKind::Blockwise) {
    const auto [scales, zeros, block] =
        *static_cast<const BlockwiseQuantisation*>(tensor.quantisation);
    const auto exists = [&](int32_t index) { return static_cast<size_t>(index) < tensor_count; };
    if (block > 0 && exists(scales) && (zeros == omitted || exists(zeros))) {
      return {.block = block, .block_scales = scales, .block_zeros = zeros};
    }
  }
  return {.is_of_unknown_kind = true};
}

Sparsity sparsity_of(const SparseLayout& layout) {
  Sparsity sparsity = {{}, to_vector(layout.axis_of_level), to_vector(layout.blocked_axes)};
  for (const SparseLevel& level : std::span(layout.levels, layout.level_count)) {
    sparsity.levels.push_back(
        {level.format == 0, level.extent, to_vector(level.segments), to_vector(level.indices)});
  }
  return sparsity;
}

TensorView view_of(const Tensor& tensor, size_t index, size_t tensor_count) {
  const bool has_name = tensor.name != nullptr && *tensor.name != '\0';
  const bool has_data = tensor.allocation == Allocation::Mapped && tensor.data != nullptr;
  return {.name = has_name ? tensor.name : formatted("tensor_{}", index),
          .type = &type_of(tensor),
          .shape = to_vector(tensor.shape),
          .shape_signature = to_vector(tensor.shape_signature),
          .quantisation = quantisation_of(tensor, tensor_count),
          .sparsity = tensor.sparsity != nullptr ? sparsity_of(*tensor.sparsity) : Sparsity{},
          .data = {static_cast<const char*>(tensor.data), has_data ? tensor.bytes : 0},
          .is_variable = tensor.is_variable};
}

NodeView view_of(const Node& node, const Registration& registration) {
  NodeView view = {.type = builtin_name(registration.builtin_code),
                   .version = registration.version,
                   .inputs = to_vector(node.inputs),
                   .outputs = to_vector(node.outputs)};
  view.is_custom = view.type == "CUSTOM" && registration.custom_name != nullptr;
  if (!view.is_custom) {
    view.options = read_options(view.type, node.builtin_options);
    return view;
  }
  view.type = registration.custom_name;
  view.custom_options = {node.custom_options, static_cast<size_t>(node.custom_options_size)};
  // For an operator that it lacks, the host forgets the version. The mappings know only the latest.
  view.version = registration.prepare == nullptr ? INT32_MAX : view.version;
  return view;
}

// What the front end could map from a file, but not from one subgraph whose state is the host's.
std::string_view refusal_by_host(const NodeView& node, std::span<const TensorView> tensors) {
  for (const std::string_view type : {"IF", "WHILE", "CALL_ONCE", "STABLEHLO_COMPOSITE"}) {
    if (node.type == type) {
      return "the host runs control flow, and offers each of its graphs separately";
    }
  }
  if (node.type == "DELEGATE") {
    return "another delegate has taken it already";
  }
  for (const std::vector<int32_t>* indices : {&node.inputs, &node.outputs}) {
    for (const int32_t index : *indices) {
      if (index == omitted ? indices == &node.outputs : tensors[index].is_variable) {
        return index == omitted ? "an output is omitted" : "the host holds the variables";
      }
    }
  }
  return "";
}

void check(Status status) {
  if (status != Status::Ok) {
    fail(ErrorCode::InvalidArgument, "the host does not show its graph");
  }
}

}  // namespace

HostGraph::HostGraph(Context& context) {
  model_.subgraphs.emplace_back();
  const std::span<const Tensor> given(context.tensors, context.tensor_count);
  check_layout(given);
  for (size_t index = 0; index < given.size(); ++index) {
    model_.subgraphs[0].tensors.push_back(view_of(given[index], index, given.size()));
  }
  producer_.assign(given.size(), nobody);
  inferred_.assign(given.size(), Shape::unranked());

  IntArray* plan = nullptr;
  check(context.get_execution_plan(&context, &plan));
  plan_ = to_vector(plan);
  for (const int index : plan_) {
    Node* node = nullptr;
    Registration* registration = nullptr;
    check(context.get_node(&context, index, &node, &registration));
    node_at_.resize(std::max<size_t>(node_at_.size(), index + 1), nobody);
    node_at_[index] = nodes_.size();
    add_node(*node, *registration);
  }
}

void HostGraph::add_node(const Node& node, const Registration& registration) {
  const size_t index = nodes_.size();
  const NodeView& view = nodes_.emplace_back(view_of(node, registration));
  const std::string_view refusal = refusal_by_host(view, tensors());
  Candidate candidate = {.name = view.outputs.empty() || view.outputs[0] == omitted
                                     ? formatted("node {}", plan_[index])
                                     : tensors()[view.outputs[0]].name,
                         .type = view.type.empty()
                                     ? formatted("operator {}", registration.builtin_code)
                                     : std::string(view.type),
                         .verdict = refusal.empty() ? dry_run([&] { return import({index}); })
                                                    : Verdict{std::string(refusal)},
                         .host_may_lack_it = view.is_custom};
  bool prepares_constant = candidate.verdict.refusal.empty();
  for (const int32_t input : view.inputs) {
    if (input != omitted && producer_[input] != nobody) {
      candidate.producers.push_back(producer_[input]);
      prepares_constant &= prepares_constant_[producer_[input]];
    } else {
      prepares_constant &= input == omitted || !tensors()[input].data.empty();
    }
  }
  for (const int32_t output : view.outputs) {
    if (output != omitted) {
      producer_[output] = index;
    }
  }
  candidate.stays_with_readers = prepares_constant;
  prepares_constant_.push_back(prepares_constant);
  candidates_.push_back(std::move(candidate));
}

// Every result is an output.
Piece HostGraph::with_ports(Group group) const {
  Piece piece = {std::move(group)};
  std::unordered_set<int32_t> seen = {omitted};
  for (const size_t index : piece.nodes) {
    const NodeView& node = nodes_[index];
    std::ranges::copy_if(node.inputs, std::back_inserter(piece.inputs), [&](int32_t tensor) {
      return seen.insert(tensor).second && tensors()[tensor].data.empty();
    });
    seen.insert(node.outputs.begin(), node.outputs.end());
    std::ranges::copy(node.outputs, std::back_inserter(piece.outputs));
  }
  return piece;
}

ir::Graph HostGraph::import(const Group& group) {
  const Piece piece = with_ports(group);
  std::vector<Shape> shapes;
  for (const int32_t input : piece.inputs) {
    const bool is_left_out = producer_[input] != nobody && tensors()[input].shape.empty();
    shapes.push_back(is_left_out ? inferred_[input] : declared_shape(input));
  }
  ir::Graph graph = import(piece, shapes);
  for (size_t index = 0; index < piece.outputs.size(); ++index) {
    inferred_[piece.outputs[index]] = graph.value(graph.outputs()[index]).type.shape;
  }
  return graph;
}

Piece HostGraph::piece_of(const Subset& subset) const {
  Group pending;
  for (const int index : elements(subset.nodes)) {
    pending.push_back(node_at_.at(index));
  }
  std::set<size_t> nodes;
  while (!pending.empty()) {
    const size_t index = pending.back();
    pending.pop_back();
    if (nodes.insert(index).second) {
      std::ranges::copy_if(candidates_[index].producers, std::back_inserter(pending),
                           [&](size_t producer) { return prepares_constant_[producer]; });
    }
  }
  Piece piece = with_ports({nodes.begin(), nodes.end()});
  piece.outputs = to_vector(subset.outputs);
  return piece;
}

Shape HostGraph::declared_shape(int32_t tensor) const {
  return varying_shape_of(tensors()[tensor]);
}

DType HostGraph::dtype(int32_t tensor) const {
  return dtype_of(tensors()[tensor]);
}

ir::Graph HostGraph::import(const Piece& piece, const std::vector<Shape>& input_shapes) {
  SubgraphView& view = model_.subgraphs[0];
  view.nodes.clear();
  for (const size_t index : piece.nodes) {
    view.nodes.push_back(nodes_[index]);
  }
  view.inputs = piece.inputs;
  view.outputs = piece.outputs;
  ir::Graph graph = import_model(model_, {.input_shapes = input_shapes}).graph;

  // The host allocates each output for the type that it expects.
  for (size_t index = 0; index < piece.outputs.size(); ++index) {
    const DType given = graph.value(graph.outputs()[index]).type.dtype;
    if (given != dtype(piece.outputs[index])) {
      fail(ErrorCode::Unsupported, "the host does not expect '{}' to be {}",
           tensors()[piece.outputs[index]].name, name_of(given));
    }
  }
  return graph;
}

}  // namespace idaten::integrations::litert
