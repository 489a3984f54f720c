#include "passes/sharding_plan.h"

#include <algorithm>
#include <set>

#include "ir/segments.h"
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
  const auto cutting = [&](std::initializer_list<size_t> inputs) {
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
  const bool has_heads = shape.rank() == 3;
  if (is_any_of<Linear>(node.op) && !has_heads) {
    return cutting({Linear::Weight, Linear::Bias, Linear::Residual});
  }
  if (keeps_rows(graph, node) || (is_any_of<Norm, Rope>(node.op) && has_heads)) {
    work = cutting({0});
  } else if (is_any_of<Binary>(node.op) && shape_of(graph, node.inputs[Binary::Left]) == shape &&
             shape_of(graph, node.inputs[Binary::Right]) == shape) {
    work = cutting({Binary::Left, Binary::Right});
  } else if (is_any_of<Attention>(node.op)) {
    work = cutting({Attention::Queries});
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
  const Shape& x = shape_of(graph, node.inputs[0]);
  const auto cuts_head = [&](const Interval& range) {
    return x.rank() == 3 && (range.begin % x[2] != 0 || range.end % x[2] != 0);
  };
  return std::ranges::any_of(split, cuts_head) ? std::nullopt : std::optional(work);
}

// For columns, or the rows of a table: a head and a tied embedding get the same pieces.
Cuts even_cuts(size_t count) {
  const std::vector<size_t> ends = segment_ends(count, count);
  Cuts cuts = {.fine = {0}};
  cuts.fine.insert(cuts.fine.end(), ends.begin(), ends.end());
  return cuts;
}

// A depth is cut between segments. If it is attention's result, the cuts are between heads too, and
// for as long as there are enough, between KV heads.
Cuts depth_cuts(const Dataflow& flow, const Node& linear) {
  const Graph& graph = flow.graph();
  const Node* source = flow.producer(linear.inputs[Linear::X]);
  while (source != nullptr && keeps_rows(graph, *source)) {
    source = flow.producer(source->inputs[0]);
  }
  const bool attends = op_if<Attention>(source) != nullptr;
  const size_t head = attends ? shape_of(graph, source->output())[2] : 1;
  const size_t group = attends ? query_group_width(graph, *source) : 1;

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
  Planner(const Dataflow& flow, std::span<const size_t> strengths)
      : flow_(flow), strengths_(strengths), demands_(flow.graph().values().size()) {}

  NodePlan visit(const Node& node) {
    NodePlan plan = as_demanded(node).value_or(as_whole(node));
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
      work.split = divide(even_cuts(shape_of(graph, node.inputs[Embedding::Table])[0]), strengths_);
      return {Method::Partial, {work}};
    }
    const auto* linear = op_if<Linear>(&node);
    const Shape& shape = shape_of(graph, node.output());
    if (linear == nullptr || !has_fixed_rows(shape) || shape.rank() != 2) {
      return {Method::Replicated, {work}};
    }
    if (linear->segments > 1 && !linear->gated && !clamps(linear->epilogue) &&
        linear->epilogue.activation.kind == UnaryKind::Identity) {
      work.split = divide(depth_cuts(flow_, node), strengths_);
      work.inputs[Linear::X] = work.split;
      return {Method::Partial, {work}};
    }
    return {Method::Joined,
            {piecework(graph, node, divide(even_cuts(shape[1]), strengths_)).value_or(work)}};
  }

  const Dataflow& flow_;
  std::span<const size_t> strengths_;
  std::vector<std::set<std::optional<Split>>> demands_;  // Nothing stands for all of a value.
};

}  // namespace

std::vector<NodePlan> plan_sharding(const Dataflow& flow, std::span<const size_t> strengths) {
  Planner planner(flow, strengths);
  std::vector<NodePlan> plans(flow.nodes().size());
  for (size_t index = plans.size(); index-- > 0;) {
    plans[index] = planner.visit(flow.nodes()[index]);
  }
  return plans;
}

}  // namespace idaten::passes
