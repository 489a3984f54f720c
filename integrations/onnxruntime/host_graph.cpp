#include "onnxruntime/host_graph.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "base/arithmetic.h"
#include "frontends/model_bytes.h"
#include "frontends/onnx/importer.h"
#include "frontends/packed_codes.h"

namespace idaten::integrations::ort {
namespace {

using namespace frontends::onnx;
using Infos = std::vector<const OrtValueInfo*>;

template <typename Function, typename Object>
std::string_view text(Function function, const Object* object) {
  const char* result = get<const char*>(function, object);
  return result != nullptr ? result : "";
}

std::string_view plain_domain(std::string_view domain) {
  return domain == "ai.onnx" ? "" : domain;
}

int64_t standard_opset(const OrtGraph* graph) {
  const auto count = get<size_t>(api->Graph_GetNumOperatorSets, graph);
  std::vector<const char*> domains(count);
  std::vector<int64_t> versions(count);
  check(api->Graph_GetOperatorSets(graph, domains.data(), versions.data(), count));
  const auto found = std::ranges::find(domains, std::string_view(), plain_domain);
  return found != domains.end() ? versions[found - domains.begin()] : 0;
}

Infos inputs_of(const OrtNode* node) {
  return list<const OrtValueInfo*>(api->Node_GetNumInputs, api->Node_GetInputs, node);
}

Infos outputs_of(const OrtNode* node) {
  return list<const OrtValueInfo*>(api->Node_GetNumOutputs, api->Node_GetOutputs, node);
}

PortView port_of(const OrtValueInfo* value) {
  PortView port = {text(api->GetValueInfoName, value)};
  const auto* type = get<const OrtTypeInfo*>(api->GetValueInfoTypeInfo, value);
  if (type == nullptr || get<ONNXType>(api->GetOnnxTypeFromTypeInfo, type) != ONNX_TYPE_TENSOR) {
    return port;
  }
  const auto* tensor = get<const OrtTensorTypeAndShapeInfo*>(api->CastTypeInfoToTensorInfo, type);
  port.element_type = get<ONNXTensorElementDataType>(api->GetTensorElementType, tensor);
  if (api->TensorTypeAndShape_HasShape(tensor)) {
    port.shape = {};
    for (const int64_t extent :
         list<int64_t>(api->GetDimensionsCount, api->GetDimensions, tensor)) {
      port.shape.push_back(extent < 0 ? dynamic : extent);
    }
  }
  return port;
}

// A value with too many axes for a port is no input of a partition, so its shape does not matter.
PortView port_or_unranked(const OrtValueInfo* value) {
  try {
    return port_of(value);
  } catch (const Error&) {
    return {text(api->GetValueInfoName, value)};
  }
}

// What a Loop's body is given after the iteration's number and the condition. Other graphs have
// none.
Infos loop_state_of(const OrtGraph* graph) {
  const auto* parent = get<const OrtNode*>(api->Graph_GetParentNode, graph);
  if (parent == nullptr || text(api->Node_GetOperatorType, parent) != "Loop") {
    return {};
  }
  const Infos inputs =
      list<const OrtValueInfo*>(api->Graph_GetNumInputs, api->Graph_GetInputs, graph);
  return {inputs.begin() + std::min<ptrdiff_t>(2, std::ssize(inputs)), inputs.end()};
}

ir::Graph import_opened(const ModelView& model, const NameSet& doubtful) {
  const auto is_doubtful = [&](const PortView& port) {
    return port.shape.rank() != 0 && doubtful.contains(std::string(port.name));
  };
  if (std::ranges::none_of(model.graph.inputs, is_doubtful)) {
    return import_model(model).graph;
  }
  ModelView opened = model;
  for (PortView& port : opened.graph.inputs) {
    port.shape = is_doubtful(port) ? Shape::filled(port.shape.rank(), dynamic) : port.shape;
  }
  try {
    return import_model(opened).graph;
  } catch (const Error&) {
    return import_model(model).graph;
  }
}

// Floats stay where they are until they are packed.
ir::ValueId add_constant(ir::Graph& graph, const std::string& name, const OrtValue* value) {
  const TensorParts tensor(value);
  const CodeType code = to_code_type(tensor.element_type);
  const ir::TensorType type = {code.dtype, tensor.shape};
  if (code.is_narrow()) {
    const std::span packed(static_cast<const std::byte*>(tensor.data),
                           divide_up(type.bytes(), 8 / code.bits));
    return graph.add_constant(name, frontends::unpack_codes(packed, code.bits, type));
  }
  if (type.dtype == DType::F32 && type.bytes() != 0) {
    const frontends::ModelBytes bytes = {{static_cast<const char*>(tensor.data), type.bytes()}};
    return graph.add_constant(name, bytes.stored(quant::Format::F32, type.shape, bytes.all));
  }
  return graph.add_constant(name, ir::Literal(ir::TensorView::of(type, tensor.data)));
}

ConstantView constant_of(std::string_view name, const OrtValue* value) {
  if (value == nullptr) {
    fail(ErrorCode::Unsupported, "the host does not show the constant '{}'", name);
  }
  const Owned<OrtTensorTypeAndShapeInfo> type(
      get<OrtTensorTypeAndShapeInfo*>(api->GetTensorTypeAndShape, value),
      api->ReleaseTensorTypeAndShapeInfo);
  return {name, get<ONNXTensorElementDataType>(api->GetTensorElementType, type.get()),
          [=](ir::Graph& graph) { return add_constant(graph, std::string(name), value); }};
}

template <typename T>
std::vector<T> read_attribute(const OrtOpAttr* attribute, OrtOpAttrType type) {
  // A call without room fails, and says how much is needed.
  size_t bytes = 0;
  api->ReleaseStatus(api->ReadOpAttr(attribute, type, nullptr, 0, &bytes));
  std::vector<T> values(bytes / sizeof(T));
  if (bytes != 0) {
    check(api->ReadOpAttr(attribute, type, values.data(), bytes, &bytes));
  }
  return values;
}

// Each ends with a zero.
Names split_texts(std::span<const char> texts) {
  Names names;
  for (auto start = texts.begin(); start < texts.end();) {
    const auto end = std::find(start, texts.end(), '\0');
    names.emplace_back(start, end);
    start = end == texts.end() ? end : end + 1;
  }
  return names;
}

}  // namespace

std::string_view label_of(const OrtNode* node) {
  const std::string_view name = text(api->Node_GetName, node);
  const Infos outputs = outputs_of(node);
  const bool has_result = !outputs.empty() && outputs[0] != nullptr;
  return name.empty() && has_result ? text(api->GetValueInfoName, outputs[0]) : name;
}

HostGraph::HostGraph(const OrtGraph* graph) : graph_(graph), opset_(standard_opset(graph)) {
  const auto hosts = list<const OrtNode*>(api->Graph_GetNumNodes, api->Graph_GetNodes, graph);
  GraphView all;
  std::vector<std::string> refusals(hosts.size());
  for (size_t index = 0; index < hosts.size(); ++index) {
    const OrtNode* host = hosts[index];
    NodeView& view = all.nodes.emplace_back(view_of(host));
    if (const std::string_view owner = text(api->Node_GetEpName, host); !owner.empty()) {
      refusals[index] = formatted("{} has taken it already", owner);
    } else if (get<size_t>(api->Node_GetNumSubgraphs, host) != 0) {
      refusals[index] = "the host runs control flow, and offers each of its graphs separately";
    } else {
      try {
        for (const OrtOpAttr* attribute :
             list<const OrtOpAttr*>(api->Node_GetNumAttributes, api->Node_GetAttributes, host)) {
          view.attributes.push_back(view_of(attribute));
        }
      } catch (const Error& error) {
        refusals[index] = error.what();
      }
    }
  }
  for (const NodeView* view : running_order(all)) {
    const size_t index = view - all.nodes.data();
    nodes_.push_back({hosts[index], std::move(all.nodes[index]), std::move(refusals[index])});
  }
}

Names HostGraph::note(std::span<const OrtValueInfo* const> values) {
  Names names;
  for (const OrtValueInfo* value : values) {
    names.push_back(value != nullptr ? text(api->GetValueInfoName, value) : "");
    values_.emplace(names.back(), value);
  }
  return names;
}

// Without its attributes. What its graphs capture counts among its inputs.
NodeView HostGraph::view_of(const OrtNode* node) {
  Infos inputs = inputs_of(node);
  std::ranges::copy(
      list<const OrtValueInfo*>(api->Node_GetNumImplicitInputs, api->Node_GetImplicitInputs, node),
      std::back_inserter(inputs));
  return {.name = text(api->Node_GetName, node),
          .domain = plain_domain(text(api->Node_GetDomain, node)),
          .type = text(api->Node_GetOperatorType, node),
          .inputs = note(inputs),
          .outputs = note(outputs_of(node))};
}

AttributeView HostGraph::view_of(const OrtOpAttr* attribute) {
  const std::string_view name = text(api->OpAttr_GetName, attribute);
  switch (const auto type = get<OrtOpAttrType>(api->OpAttr_GetType, attribute)) {
    case ORT_OP_ATTR_INT:
      return {name, read_attribute<int64_t>(attribute, type).at(0)};
    case ORT_OP_ATTR_FLOAT:
      return {name, read_attribute<float>(attribute, type).at(0)};
    case ORT_OP_ATTR_INTS:
      return {name, read_attribute<int64_t>(attribute, type)};
    case ORT_OP_ATTR_FLOATS:
      return {name, read_attribute<float>(attribute, type)};
    case ORT_OP_ATTR_STRING: {
      const std::vector<char>& kept = texts_.emplace_back(read_attribute<char>(attribute, type));
      return {name, std::string_view(kept.data(), kept.size())};
    }
    case ORT_OP_ATTR_STRINGS:
      return {name, split_texts(texts_.emplace_back(read_attribute<char>(attribute, type)))};
    case ORT_OP_ATTR_TENSOR:
      tensors_.emplace_back(get<OrtValue*>(api->OpAttr_GetTensorAttributeAsOrtValue, attribute),
                            api->ReleaseValue);
      return {name, constant_of(name, tensors_.back().get())};
    default:
      return {name};
  }
}

// An initializer that a run may override is an input like any other.
bool HostGraph::is_constant(std::string_view name) const {
  return !name.empty() && get<bool>(api->ValueInfo_IsConstantInitializer, values_.at(name));
}

bool HostGraph::has_nodes_of(std::string_view provider) const {
  return std::ranges::any_of(
      nodes_, [&](const Node& node) { return text(api->Node_GetEpName, node.host) == provider; });
}

std::vector<Candidate> HostGraph::candidates() const {
  std::vector<Candidate> candidates;
  std::unordered_map<std::string_view, size_t> producers;
  std::vector<bool> gives_constants;
  for (const auto& [host, view, refusal] : nodes_) {
    const size_t index = candidates.size();
    Candidate candidate = {
        .name = std::string(label_of(host)),
        .type = std::string(view.type),
        .verdict = refusal.empty() ? dry_run([&] { return import({index}); }) : Verdict{refusal}};
    bool reads_constants = true;
    for (const std::string_view input : view.inputs) {
      if (const auto found = producers.find(input); found != producers.end()) {
        candidate.producers.push_back(found->second);
        reads_constants &= gives_constants[found->second];
      } else {
        reads_constants &= input.empty() || is_constant(input);
      }
    }
    for (const std::string_view output : view.outputs) {
      producers[output] = index;
    }
    producers.erase("");
    gives_constants.push_back(reads_constants);
    candidate.stays_with_readers = reads_constants || view.type == "DequantizeLinear";
    candidates.push_back(std::move(candidate));
  }
  return candidates;
}

void HostGraph::add_doubtful_values(NameSet& doubtful) const {
  std::unordered_set<std::string_view> varying;
  const auto note_varying = [&](const PortView& port, bool may_be_shape) {
    varying.insert(port.name);
    // The length of a list of extents is a rank, which stays.
    const bool is_shape = may_be_shape && port.shape.rank() == 1 &&
                          port.element_type == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64;
    if (port.shape.is_fixed() && !is_shape) {
      doubtful.emplace(port.name);
    }
  };
  for (const OrtValueInfo* state : loop_state_of(graph_)) {
    note_varying(port_or_unranked(state), false);
  }
  const auto varies = [&](std::string_view name) {
    return !name.empty() &&
           (varying.contains(name) || !port_or_unranked(values_.at(name)).shape.is_fixed());
  };
  for (const Node& node : nodes_) {
    const bool is_loop = node.view.type == "Loop";
    if (!is_loop && std::ranges::none_of(node.view.inputs, varies)) {
      continue;
    }
    for (const std::string_view output : node.view.outputs) {
      if (!output.empty()) {
        note_varying(port_or_unranked(values_.at(output)), !is_loop);
      }
    }
  }
}

ir::Graph HostGraph::import(const Group& group, const NameSet& doubtful) const {
  Names inputs;
  Names outputs;
  std::unordered_set<std::string_view> seen = {""};
  for (const size_t index : group) {
    const NodeView& view = nodes_[index].view;
    std::ranges::copy_if(view.inputs, std::back_inserter(inputs), [&](std::string_view name) {
      return seen.insert(name).second && !is_constant(name);
    });
    std::ranges::copy_if(view.outputs, std::back_inserter(outputs),
                         [&](std::string_view name) { return seen.insert(name).second; });
  }
  return import(group, inputs, outputs, doubtful);
}

ir::Graph HostGraph::import_as(const OrtNode* fused, const NameSet& doubtful,
                               std::vector<size_t>& places) const {
  Names inputs;
  const Infos given = inputs_of(fused);
  for (size_t place = 0; place < given.size(); ++place) {
    if (const std::string_view name = text(api->GetValueInfoName, given[place]);
        !is_constant(name)) {
      inputs.push_back(name);
      places.push_back(place);
    }
  }
  Names outputs;
  for (const OrtValueInfo* output : outputs_of(fused)) {
    outputs.push_back(text(api->GetValueInfoName, output));
  }
  Group all(nodes_.size());
  std::iota(all.begin(), all.end(), 0);
  return import(all, inputs, outputs, doubtful);
}

ir::Graph HostGraph::import(const Group& group, const Names& inputs, const Names& outputs,
                            const NameSet& doubtful) const {
  ModelView model = {.opset = opset_};
  GraphView& view = model.graph;
  std::unordered_set<std::string_view> seen;
  for (const size_t index : group) {
    for (const std::string_view name : view.nodes.emplace_back(nodes_[index].view).inputs) {
      if (is_constant(name) && seen.insert(name).second) {
        view.constants.push_back(constant_of(
            name, get<const OrtValue*>(api->ValueInfo_GetInitializerValue, values_.at(name))));
      }
    }
  }
  const auto port = [&](std::string_view name) { return port_of(values_.at(name)); };
  std::ranges::transform(inputs, std::back_inserter(view.inputs), port);
  std::ranges::transform(outputs, std::back_inserter(view.outputs), port);
  ir::Graph graph = import_opened(model, doubtful);

  // The host allocates each output for the type that it expects.
  for (size_t index = 0; index < outputs.size(); ++index) {
    const DType dtype = graph.value(graph.outputs()[index]).type.dtype;
    if (dtype != to_dtype(view.outputs[index].element_type.value_or(0))) {
      fail(ErrorCode::Unsupported, "the host does not expect '{}' to be {}", outputs[index],
           name_of(dtype));
    }
  }
  return graph;
}

}  // namespace idaten::integrations::ort
