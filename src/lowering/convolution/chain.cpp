#include "lowering/convolution/chain.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "lowering/convolution/neighbours.h"
#include "lowering/sparse/family.h"

namespace idaten::lowering::convolution {
namespace {

using ir::Convolution;

// Every input row is in a window, and every window has one.
bool covers_rows(const ir::WindowAxis& axis) {
  const auto is_narrow = [&](int64_t pad) { return pad >= 0 && std::cmp_less(pad, axis.size); };
  return axis.stride <= axis.size && is_narrow(axis.pad_before) && is_narrow(axis.pad_after);
}

std::optional<Layer> as_link(const ir::Node* node, const Compilation& compilation) {
  const ir::Graph& graph = compilation.graph;
  const Convolution* op = fast_convolution(node, graph);
  if (op == nullptr || op->window.axes.size() != 2 || op->window.ceil_mode ||
      computes_in_halves(compilation) || !is_all_f32(*node, graph)) {
    return std::nullopt;
  }
  const Layer layer(*op, *node, compilation);
  const bool slides = find_sliding(layer) != nullptr && covers_rows(op->window.axes[0]) &&
                      (!is_depthwise(layer) || layer.outputs == 1);
  return slides || (is_pointwise(*op) && !may_be_sparse(*node, graph)) ? std::optional(layer)
                                                                       : std::nullopt;
}

// The link that alone reads this one's result, just after it.
std::optional<Layer> next_link(const Layer& layer, const Compilation& compilation) {
  const ir::Graph& graph = compilation.graph;
  const ir::Node* node = neighbour(layer.node, layer.slopes == ir::absent ? 1 : 2, graph);
  if (node != nullptr && std::holds_alternative<ir::Pad>(node->op)) {
    node = neighbour(*node, 1, graph);
    if (fast_convolution(node, graph) == nullptr ||
        absorbed_padding(*node, compilation) == nullptr) {
      return std::nullopt;
    }
  }
  const std::optional<Layer> next = as_link(node, compilation);
  return next && next->input(Convolution::X) == layer.result &&
                 is_read_only_by(layer.result, *node, compilation)
             ? next
             : std::nullopt;
}

std::optional<Layer> previous_link(const Layer& layer, const Compilation& compilation) {
  // A PRelu and a Pad may lie between.
  for (const ptrdiff_t distance : {-1, -2, -3}) {
    if (auto link = as_link(neighbour(layer.node, distance, compilation.graph), compilation)) {
      const std::optional<Layer> next = next_link(*link, compilation);
      return next && &next->node == &layer.node ? link : std::nullopt;
    }
  }
  return std::nullopt;
}

void emit_run(std::span<const Link> run, const ir::Graph& graph, Emission& steps) {
  const auto start = [&](const Link& link) {
    steps.start_node(&link.layer.node - graph.nodes().data());
  };
  const auto is_there = [&](const Link& link) {
    const ir::ValueId id = link.layer.node.output();
    return steps.known(id) != nullptr || steps.shape(id).elements() == 0;
  };
  const auto is_degenerate = [&](const Link& link) {
    return is_there(link) || steps.shape(link.layer.input(Convolution::X)).elements() == 0;
  };
  // A chain has only links that have something to read and to compute.
  for (; std::ranges::any_of(run, is_degenerate); run = run.subspan(1)) {
    if (start(run[0]); !is_there(run[0])) {
      run[0].emit_alone(steps);
    }
  }
  for (const ChainPlan& plan : plan_chains(run, steps)) {
    const std::span<const Link> links = run.first(plan.geometries.size());
    start(links.back());
    if (links.size() == 1) {
      links[0].emit_alone(steps);
    } else {
      emit_chain(links, plan, steps);
    }
    run = run.subspan(links.size());
  }
}

}  // namespace

Emitter lower_in_run(const Layer& layer, Compilation& compilation,
                     Emitter (*lower_alone)(const Layer&, Compilation&)) {
  if (!as_link(&layer.node, compilation)) {
    return lower_alone(layer, compilation);
  }
  if (next_link(layer, compilation)) {
    return [](Emission& /*steps*/) {};
  }
  std::vector<Layer> layers = {layer};
  while (const std::optional<Layer> link = previous_link(layers.back(), compilation)) {
    layers.push_back(*link);
  }
  std::vector<Link> run;
  run.reserve(layers.size());
  for (; !layers.empty(); layers.pop_back()) {
    const Layer& link = layers.back();
    const kernels::SlidingKernel* sliding = find_sliding(link);
    run.push_back({link, (sliding == nullptr ? direct_panels : sliding_panels)(link, compilation),
                   sliding, lower_alone(link, compilation)});
  }
  return [run = std::move(run), &graph = compilation.graph](Emission& steps) {
    emit_run(run, graph, steps);
  };
}

}  // namespace idaten::lowering::convolution
