#include "onnxruntime/provider.h"

#include <algorithm>
#include <array>

#include "base/letter_case.h"
#include "common/claims.h"
#include "common/report.h"

namespace idaten::integrations::ort {
namespace {

// The host keeps a provider's options among the session's, under "ep.NAME.".
Options read_options(const OrtSessionOptions* session) {
  const Owned<OrtKeyValuePairs> entries(
      get<OrtKeyValuePairs*>(api->GetSessionOptionsConfigEntries, session),
      api->ReleaseKeyValuePairs);
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  size_t count = 0;
  api->GetKeyValuePairs(entries.get(), &keys, &values, &count);
  const std::string prefix = formatted("ep.{}.", provider_name);
  Options options;
  for (size_t index = 0; index < count; ++index) {
    if (const std::string_view key = keys[index];
        equal_ignoring_case(key.substr(0, prefix.size()), prefix)) {
      options.set(key.substr(prefix.size()), values[index]);
    }
  }
  return options;
}

// The node that takes a group's place.
class FusedNode : public OrtNodeComputeInfo {
 public:
  FusedNode(const OrtGraph* graph, const OrtNode* node, const Options& options,
            const NameSet& doubtful, HostThreads& threads)
      : OrtNodeComputeInfo{api_version},
        threads_(threads),
        // The host lends its threads only to a run, so this one packs the weights.
        partition_(HostGraph(graph).import_as(node, doubtful, places_), {}, options.arithmetic) {
    CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
      *state = nullptr;
      return nullptr;
    };
    Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
      return as_status([&] { static_cast<const FusedNode*>(self)->run(context); });
    };
    ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  }

 private:
  void run(OrtKernelContext* context) const {
    std::vector<ir::TensorView> inputs;
    inputs.reserve(places_.size());
    for (const size_t place : places_) {
      const TensorParts input(get<const OrtValue*>(api->KernelContext_GetInput, context, place));
      inputs.push_back(ir::TensorView::of(
          {frontends::onnx::to_dtype(input.element_type), input.shape}, input.data));
    }
    const auto allocate = [context](size_t index, const ir::TensorType& type) {
      std::array<int64_t, Shape::max_rank> extents{};
      std::ranges::copy(type.shape, extents.begin());
      auto* output = get<OrtValue*>(api->KernelContext_GetOutput, context, index, extents.data(),
                                    type.shape.rank());
      return output != nullptr ? get<void*>(api->GetTensorMutableData, output) : nullptr;
    };
    threads_.run(context,
                 [&](const Workers& workers) { partition_.run(inputs, allocate, workers); });
  }

  HostThreads& threads_;
  std::vector<size_t> places_;
  CompiledPartition partition_;
};

// The host copies a function's graphs when it expands the call, and then rejects a fused node in
// them. It offers the copies afterwards. It shows no ancestor beyond a graph's own node.
bool may_be_copied(const OrtGraph* graph) {
  const auto* parent = get<const OrtNode*>(api->Graph_GetParentNode, graph);
  if (parent == nullptr) {
    return false;
  }
  const std::string_view type = get<const char*>(api->Node_GetOperatorType, parent);
  return type != "If" && type != "Loop" && type != "Scan";
}

// Empty for the main graph.
std::string place_of(const OrtGraph* graph) {
  const auto* parent = get<const OrtNode*>(api->Graph_GetParentNode, graph);
  if (parent == nullptr) {
    return "";
  }
  return formatted("graph '{}' of {} '{}'", get<const char*>(api->Graph_GetName, graph),
                   get<const char*>(api->Node_GetOperatorType, parent), label_of(parent));
}

}  // namespace

Provider::Provider(const OrtSessionOptions* session, const OrtLogger* logger)
    : OrtEp{api_version}, options_(read_options(session)), logger_(logger) {
  GetName = [](const OrtEp*) noexcept { return provider_name; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
    return as_status([&] { static_cast<Provider*>(self)->claim(graph, claims); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** nodes, size_t count,
               OrtNodeComputeInfo** results, OrtNode** /*context_nodes*/) noexcept {
    return as_status([&] {
      Provider& provider = *static_cast<Provider*>(self);
      std::vector<std::unique_ptr<FusedNode>> fused(count);
      for (size_t index = 0; index < count; ++index) {
        fused[index] = std::make_unique<FusedNode>(graphs[index], nodes[index], provider.options_,
                                                   provider.doubtful_, provider.threads_);
      }
      std::ranges::transform(fused, results, [](auto& node) { return node.release(); });
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** nodes, size_t count) noexcept {
    for (OrtNodeComputeInfo* node : std::span(nodes, count)) {
      delete static_cast<FusedNode*>(node);
    }
  };
  GetPreferredDataLayout = [](OrtEp*, OrtEpDataLayout* layout) noexcept -> OrtStatus* {
    *layout = OrtEpDataLayout_NCHW;
    return nullptr;
  };
}

void Provider::claim(const OrtGraph* graph, OrtEpGraphSupportInfo* claims) {
  if (may_be_copied(graph)) {
    return;
  }
  const HostGraph host(graph);
  const std::vector<Candidate> candidates = host.candidates();
  host.add_doubtful_values(doubtful_);
  const Partitioning partitioning = choose_claims(
      candidates, options_, [&](const Group& group) { return host.import(group, doubtful_); });
  // Once the constants are packed, the host may free its own copies.
  const OrtNodeFusionOptions fusion = {api_version, true};
  for (const Group& group : partitioning.groups) {
    std::vector<const OrtNode*> nodes(group.size());
    std::ranges::transform(group, nodes.begin(), [&](size_t index) { return host.node(index); });
    check(api->GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(claims, nodes.data(), nodes.size(),
                                                             &fusion));
  }
  publish(graph, report(candidates, partitioning, place_of(graph)),
          host.has_nodes_of(provider_name));
}

// The host may ask about a graph several times. A later answer replaces the earlier one, unless
// the host has acted on that, and now offers what it has expanded of the rest.
void Provider::publish(const OrtGraph* graph, const std::string& text, bool is_sequel) {
  check(api->Logger_LogMessage(logger_, ORT_LOGGING_LEVEL_INFO, text.c_str(), ORT_FILE, __LINE__,
                               "GetCapability"));
  if (options_.report_path.empty()) {
    return;
  }
  std::string& entry = reports_[place_of(graph)];
  entry = is_sequel ? entry + text : text;
  std::string all;
  for (const auto& [place, part] : reports_) {
    all += part;
  }
  options_.save_report(all);
}

}  // namespace idaten::integrations::ort
