#include "passes/sharding_plan.h"

#include <algorithm>
#include <set>

#include "ir/segments.h"
#include "passes/expert_sharding.h"
#include "passes/rewriter.h"

namespace idaten::passes {
namespace {

using namespace ir;

// A token's row, as a vector or as heads.
bool has_fixed_rows(const Shape& shape) {
  return shape.is_ranked() && (shape.rank() == 2 || shape.rank() == 3) &&
         shape.elements(1) != dynamic;
}

bool keeps_rows(const Graph& graph, const Node& node) {
  if (const auto* gather = op_if<Gather>(&node)) {
    const Shape& indices = shape_of(graph, node.inputs[Gather::Indices]);
    return gather->axis == 0 && indices.is_ranked() && indices.rank() == 1;
  }
  if (const auto* reshape = op_if<Reshape>(&node)) {
    const auto extents = integers_of(graph, node.inputs[Reshape::Extents]);
    const Shape& x = shape_of(graph, node.inputs[Reshape::X]);
    return !reshape->allow_zero && extents && !extents->empty() && extents->front() == 0 &&
           has_fixed_rows(x);
  }
  return is_any_of<Unary>(node.op);
}

// The operands of a Binary that have its result's shape. None, unless any other is one number for
// each row or for all.
std::vector<size_t> full_operands(const Graph& graph, const Node& node) {
  const Shape& shape = shape_of(graph, node.output());
  std::vector<size_t> full;
  for (const size_t input : {Binary::Left, Binary::Right}) {
    const Shape& own = shape_of(graph, node.inputs[input]);
    if (own == shape) {
      full.push_back(input);
    } else if (!own.is_ranked() || own.elements(own.rank() == shape.rank() ? 1 : 0) != 1) {
      return {};
    }
  }
  return full;
}

// The elements of the query heads that share a KV head.
size_t query_group_width(const Graph& graph, const Node& attention) {
  return shape_of(graph, attention.output()).elements(1) /
         shape_of(graph, attention.inputs[Attention::Cache])[0];
}

// Nothing unless each shard has either all the query heads of its KV heads, or only one KV head.
std::optional<Split> cache_split(const Graph& graph, const Node& attention, const Split& queries) {
  const size_t group = query_group_width(graph, attention);
  const size_t head_size = shape_of(graph, attention.output())[2];
  Split split;
  for (const Interval& range : queries) {
    const size_t first = range.begin / group;
    const size_t end = range.size() == 0 ? first : (range.end - 1) / group + 1;
    if (end - first > 1 && range.size() != (end - first) * group) {
      return std::nullopt;
    }
    split.push_back({first * head_size, end * head_size});
  }
  return split;
}

// Nothing unless each shard has whole groups of heads.
std::optional<Piecework> delta_rule_piecework(const DeltaRule& op, Piecework work) {
  const size_t group = op.value_heads * op.value_size;
  const auto cuts_group = [&](const Interval& range) { return range.end % group != 0; };
  if (std::ranges::any_of(work.split, cuts_group) || work.split.front().begin % group != 0) {
    return std::nullopt;
  }
  const auto cut = [&](size_t input, size_t group_columns) {
    for (Interval& range : work.inputs[input].emplace(work.split)) {
      range = {range.begin / group * group_columns, range.end / group * group_columns};
    }
  };
  cut(DeltaRule::X, op.group_width());
  cut(DeltaRule::Gates, group);
  for (const size_t input : {DeltaRule::Steps, DeltaRule::Strengths, DeltaRule::Decays}) {
    cut(input, op.value_heads);
  }
  return work;
}

// Where a Slice of a matrix's columns starts.
std::optional<size_t> first_column(const Graph& graph, const Node& slice) {
  const auto listed = [&](size_t input) { return integers_of(graph, slice.inputs[input]); };
  const auto starts = listed(Slice::Starts);
  if (shape_of(graph, slice.output()).rank() != 2 || !starts || starts->size() != 1 ||
      starts->front() < 0 || listed(Slice::Axes) != std::vector<int64_t>{-1} ||
      slice.inputs[Slice::Steps] != absent) {
    return std::nullopt;
  }
  return static_cast<size_t>(starts->front());
}

// Nothing if the node cannot be computed in these pieces.
std::optional<Piecework> piecework(const Graph& graph, const Node& node, const Split& split) {
  Piecework work = {split, std::vector<std::optional<Split>>(node.inputs.size())};
  const auto cutting = [&](const std::vector<size_t>& inputs) {
    for (const size_t input : inputs) {
      work.inputs[input] = split;
    }
    return work;
  };
  if (is_any_of<StoreKv>(node.op)) {
    return cutting({StoreKv::Keys, StoreKv::Values});
  }
  const Shape& shape = shape_of(graph, node.output());
  if (!has_fixed_rows(shape)) {
    return std::nullopt;
  }
  if (is_any_of<CausalConvolution>(node.op)) {
    return cutting({CausalConvolution::X, CausalConvolution::Weights});
  }
  if (const auto* rule = op_if<DeltaRule>(&node)) {
    return delta_rule_piecework(*rule, work);
  }
  const bool has_heads = shape.rank() == 3;
  if (is_any_of<Linear>(node.op) && !has_heads) {
    return cutting({Linear::Weight, Linear::Bias, Linear::Residual});
  }
  if (keeps_rows(graph, node) || (is_any_of<Norm, Rope>(node.op) && has_heads)) {
    work.inputs[0] = split;
  } else if (is_any_of<Binary>(node.op) && !full_operands(graph, node).empty()) {
    work = cutting(full_operands(graph, node));
  } else if (is_any_of<Attention>(node.op)) {
    work.inputs[Attention::Queries] = split;
    for (Interval& heads : work.inputs[Attention::Sinks].emplace(split)) {
      heads = {heads.begin / shape[2], heads.end / shape[2]};
    }
    work.inputs[Attention::Cache] = cache_split(graph, node, split);
    return work.inputs[Attention::Cache] ? std::optional(work) : std::nullopt;
  } else if (const auto first =
                 is_any_of<Slice>(node.op) ? first_column(graph, node) : std::nullopt) {
    Split& shifted = work.inputs[Slice::X].emplace(split);
    for (Interval& range : shifted) {
      range = {*first + range.begin, *first + range.end};
    }
  } else {
    return std::nullopt;
  }
  // No piece of an input may end inside a head.
  const Shape& x = is_any_of<Binary>(node.op) ? shape : shape_of(graph, node.inputs[0]);
  const auto cuts_head = [&](const Interval& range) {
    return x.rank() == 3 && (range.begin % x[2] != 0 || range.end % x[2] != 0);
  };
  return std::ranges::any_of(split, cuts_head) ? std::nullopt : std::optional(work);
}

// A depth is cut between segments. If it is attention's result, the cuts are between heads too, and
// for as long as there are enough, between KV heads. A delta rule's is cut between its groups.
Cuts depth_cuts(const Dataflow& flow, const Node& linear) {
  const Graph& graph = flow.graph();
  const Node* source = flow.producer(linear.inputs[Linear::X]);
  // A gate multiplies attention's result from the right.
  while (source != nullptr &&
         (keeps_rows(graph, *source) || is_binary(source, BinaryKind::Multiply))) {
    source = flow.producer(source->inputs[0]);
  }
  size_t head = 1;
  size_t group = 1;
  if (op_if<Attention>(source) != nullptr) {
    head = shape_of(graph, source->output())[2];
    group = query_group_width(graph, *source);
  } else if (const auto* rule = op_if<DeltaRule>(source)) {
    head = group = rule->value_heads * rule->value_size;
  }

  Cuts cuts = {{0}, {0}};
  std::vector<size_t> inside;
  for (const size_t end : segment_ends(shape_of(graph, linear.inputs[Linear::Weight])[1],
                                       std::get<Linear>(linear.op).segments)) {
    if (end % head == 0) {
      inside.push_back(end);
    }
    if (end % group == 0) {
      // Heads of an odd size can hold several KV heads together, which are then not cut at all.
      const bool is_one_group = end - cuts.coarse.back() == group;
      cuts.fine.insert(cuts.fine.end(), is_one_group ? inside.begin() : inside.end() - 1,
                       inside.end());
      cuts.coarse.push_back(end);
      inside.clear();
    }
  }
  return cuts;
}

// Readers come after what they read, so one walk from the end learns how each value is wanted.
class Planner {
 public:
  Planner(const Dataflow& flow, const Shards& shards)
      : flow_(flow), shards_(shards), demands_(flow.graph().values().size()) {}

  NodePlan visit(const Node& node) {
    NodePlan plan =
        plan_experts(flow_, node, shards_).value_or(as_demanded(node).value_or(as_whole(node)));
    for (const Piecework& work : plan.work) {
      for (size_t input = 0; input < node.inputs.size(); ++input) {
        if (node.inputs[input] != absent) {
          demands_[node.inputs[input]].insert(work.inputs[input]);
        }
      }
    }
    return plan;
  }

 private:
  std::optional<NodePlan> as_demanded(const Node& node) const {
    const auto& demands = demands_[node.output()];
    if (flow_.is_output(node.output()) || demands.empty()) {
      return std::nullopt;
    }
    NodePlan plan = {Method::InPieces};
    for (const std::optional<Split>& split : demands) {
      auto work = split ? piecework(flow_.graph(), node, *split) : std::nullopt;
      if (!work) {
        return std::nullopt;
      }
      plan.work.push_back(std::move(*work));
    }
    return plan;
  }

  // Even when every shard needs all of a result, each holds only its share of a matrix.
  NodePlan as_whole(const Node& node) const {
    const Graph& graph = flow_.graph();
    Piecework work = {.inputs = std::vector<std::optional<Split>>(node.inputs.size())};
    if (is_any_of<Embedding>(node.op)) {
      work.split = shards_.divide(even_cuts(shape_of(graph, node.inputs[Embedding::Table])[0]));
      return {Method::Partial, {work}};
    }
    const auto* linear = op_if<Linear>(&node);
    const Shape& shape = shape_of(graph, node.output());
    const bool is_output = flow_.is_output(node.output());
    // Logits that are scaled or capped are joined afterwards.
    const bool is_cut = linear != nullptr || (is_output && is_any_of<Unary, Binary>(node.op));
    if (!is_cut || !has_fixed_rows(shape) || shape.rank() != 2 ||
        graph.value(node.output()).type.dtype != DType::F32) {
      return {Method::Replicated, {work}};
    }
    if (linear != nullptr && linear->segments > 1 && !linear->gated && !clamps(linear->epilogue) &&
        linear->epilogue.activation.kind == UnaryKind::Identity) {
      work.split = shards_.divide(depth_cuts(flow_, node));
      work.inputs[Linear::X] = work.split;
      return {Method::Partial, {work}};
    }
    // A node reads a matrix this small, such as a router, sooner than it could wait for the others.
    // Hosts wait longer for each other.
    const size_t small_matrix = size_t{shards_.ranks() > 1 ? 16U : 1U} << 20;
    const auto pieces = piecework(graph, node, shards_.divide(even_cuts(shape[1])));
    if (!pieces ||
        (!is_output && graph.value(node.inputs[Linear::Weight]).stored->bytes() <= small_matrix)) {
      return {Method::Replicated, {work}};
    }
    return {Method::Joined, {*pieces}};
  }

  const Dataflow& flow_;
  const Shards& shards_;
  std::vector<std::set<std::optional<Split>>> demands_;  // Nothing stands for all of a value.
};

}  // namespace

Cuts even_cuts(size_t count) {
  const std::vector<size_t> ends = segment_ends(count, count);
  Cuts cuts = {.fine = {0}};
  cuts.fine.insert(cuts.fine.end(), ends.begin(), ends.end());
  return cuts;
}

std::vector<NodePlan> plan_sharding(const Dataflow& flow, const Shards& shards) {
  Planner planner(flow, shards);
  std::vector<NodePlan> plans(flow.nodes().size());
  for (size_t index = plans.size(); index-- > 0;) {
    plans[index] = planner.visit(flow.nodes()[index]);
  }
  return plans;
}

}  // namespace idaten::passes
