#include "runtime/operator_names.h"

#include <cmath>

#include "ir/schema.h"
#include "reference/control_flow.h"

namespace idaten::runtime {
namespace {

std::string fused_suffix(const Epilogue& epilogue, bool gated, ir::ValueId residual) {
  std::string suffix = gated ? "+gate" : "";
  suffix += !gated && epilogue.activation.kind != UnaryKind::Identity ? "+activation" : "";
  suffix += residual != ir::absent ? "+residual" : "";
  suffix += std::isfinite(epilogue.low) || std::isfinite(epilogue.high) ? "+clamp" : "";
  return suffix;
}

}  // namespace

std::string operator_name(const ir::Node& node) {
  std::string name(ir::schema_of(node.op).name);
  if (const auto* linear = std::get_if<ir::Linear>(&node.op)) {
    name += fused_suffix(linear->epilogue, linear->gated, node.inputs[ir::Linear::Residual]);
  } else if (const auto* convolution = std::get_if<ir::Convolution>(&node.op)) {
    name += fused_suffix(convolution->epilogue, false, node.inputs[ir::Convolution::Residual]);
  } else if (const auto* product = std::get_if<ir::IntegerLinear>(&node.op)) {
    name += fused_suffix(product->epilogue, false, node.inputs[ir::IntegerLayer::Residual]);
  } else if (const auto* integer = std::get_if<ir::IntegerConvolution>(&node.op)) {
    name +=
        fused_suffix(integer->convolution.epilogue, false, node.inputs[ir::IntegerLayer::Residual]);
  }
  return name;
}

std::map<std::string, size_t> count_operators(const ir::Graph& graph) {
  std::map<std::string, size_t> counts;
  for (const ir::Node& node : graph.nodes()) {
    ++counts[operator_name(node)];
    for (const ir::Graph* subgraph : reference::subgraphs_of(node.op)) {
      for (const auto& [name, count] : count_operators(*subgraph)) {
        counts[name] += count;
      }
    }
  }
  return counts;
}

}  // namespace idaten::runtime
