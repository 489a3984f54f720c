#include "passes/expert_sharding.h"

#include <algorithm>

#include "ir/segments.h"
#include "quant/stacks.h"

namespace idaten::passes {
namespace {

using namespace ir;

Split split_of_experts(const Graph& graph, const Node& node, const Shards& shards) {
  if (!is_placed_whole(graph, node, shards)) {
    return shards.divide(even_cuts(shape_of(graph, node.output())[2]));
  }
  const ValueId choices = node.inputs[ExpertLinear::Choices];
  const auto chooses_earlier = [&](const Node& other) {
    return is_any_of<ChooseExperts>(other.op) && other.output() < choices;
  };
  const size_t layer =
      shards.ranks() > 1 ? std::ranges::count_if(graph.nodes(), chooses_earlier) : 0;
  return shards.divide_in_turn(shape_of(graph, node.inputs[ExpertLinear::Weight])[0], layer);
}

// Whether the reader of an ExpertLinear needs, in each shard, just what that shard has computed.
bool reads_locally(const Dataflow& flow, const Node& source, const Shards& shards) {
  const Graph& graph = flow.graph();
  const Node* reader = flow.sole_reader(source.output());
  if (!is_placed_whole(graph, source, shards)) {
    return op_if<MixExperts>(reader) != nullptr;
  }
  const auto routing = [&](const Node& node) {
    return std::pair(node.inputs[ExpertLinear::Choices],
                     shape_of(graph, node.inputs[ExpertLinear::Weight])[0]);
  };
  return op_if<ExpertLinear>(reader) != nullptr && is_placed_whole(graph, *reader, shards) &&
         routing(*reader) == routing(source);
}

}  // namespace

bool is_placed_whole(const Graph& graph, const Node& node, const Shards& shards) {
  // The hidden layer is what a token's row is widened to, and what its slots are narrowed from.
  const Shape& x = shape_of(graph, node.inputs[ExpertLinear::X]);
  const size_t width = x.rank() == 3 ? x[2] : shape_of(graph, node.output())[2];
  return shards.ranks() > 1 || width < shards.size() * segment_granule;
}

std::optional<NodePlan> plan_experts(const Dataflow& flow, const Node& node, const Shards& shards) {
  if (!is_any_of<ExpertLinear, MixExperts>(node.op)) {
    return std::nullopt;
  }
  const Graph& graph = flow.graph();
  Piecework work = {.inputs = std::vector<std::optional<Split>>(node.inputs.size())};
  const Node* source = flow.producer(node.inputs[0]);
  if (op_if<ExpertLinear>(source) != nullptr && reads_locally(flow, *source, shards)) {
    work.inputs[0] = split_of_experts(graph, *source, shards);
  }
  if (is_any_of<MixExperts>(node.op)) {
    work.split = work.inputs[MixExperts::Slots].value_or(Split());
    return work.split.empty() ? std::nullopt : std::optional(NodePlan{Method::Joined, {work}});
  }
  work.split = split_of_experts(graph, node, shards);
  return NodePlan{reads_locally(flow, node, shards) ? Method::InPieces : Method::Joined, {work}};
}

quant::StoredTensor experts_piece(const ExpertLinear& op, const quant::StoredTensor& constant,
                                  Interval range, bool placed_whole) {
  if (placed_whole) {
    return quant::slice_entries(constant, range.begin, range.size());
  }
  const quant::StoredTensor all =
      constant.shape.rank() == 2 ? quant::convert(constant, quant::Format::F32) : constant;
  const auto from = [&](size_t first) {
    return quant::slice_rows(all, first + range.begin, range.size());
  };
  return op.gate ? quant::join_rows(from(0), from(all.shape[1] / 2)) : from(0);
}

}  // namespace idaten::passes
