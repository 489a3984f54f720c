#include <algorithm>
#include <map>
#include <tuple>

#include "base/arithmetic.h"
#include "ir/builder.h"
#include "ir/segments.h"
#include "passes/expert_sharding.h"
#include "passes/passes.h"
#include "passes/rewriter.h"
#include "passes/sharding_plan.h"

namespace idaten::passes {
namespace {

using namespace ir;

// The shards take turns node by node, so that lockstep finds their operators side by side.
class Sharder {
 public:
  Sharder(const Dataflow& flow, const Shards& shards)
      : flow_(flow), source_(flow.graph()), shards_(shards), rewriter_(source_) {}

  Graph run(std::span<const NodePlan> plans) {
    for (size_t index = 0; index < plans.size(); ++index) {
      const Node& node = flow_.nodes()[index];
      const Piecework& first = plans[index].work.front();
      switch (plans[index].method) {
        case Method::Replicated:
          replicate(node);
          break;
        case Method::InPieces:
          for (const Piecework& work : plans[index].work) {
            add_pieces(node, work);
          }
          break;
        case Method::Joined:
          join(node, first);
          break;
        case Method::Partial:
          is_any_of<Linear>(node.op) ? sum_products(node, first.split)
                                     : sum_embeddings(node, first.split);
          break;
      }
    }
    return rewriter_.finish();
  }

 private:
  // Some of a value of the source, in one shard. An empty range stands for all of it.
  using Piece = std::tuple<ValueId, Shard, Interval>;

  Graph& target() { return rewriter_.target(); }

  std::vector<ValueId> add(const Node& old, const Operator& op, std::vector<ValueId> inputs) {
    return target().add_node(op, std::move(inputs), old.name).outputs;
  }

  // Shard 0's copy serves as the graph's output.
  void set_copies(ValueId old, std::span<const ValueId> copies) {
    for (Shard shard = 0; shard < shards_.size(); ++shard) {
      pieces_[{old, shard, {}}] = copies[shard];
    }
    if (rewriter_[old] == absent) {
      rewriter_.replace(old, copies[0]);
    }
  }

  ValueId whole(ValueId old, Shard shard) {
    if (old == absent) {
      return absent;
    }
    if (!pieces_.contains({old, shard, {}})) {
      if (ValueInfo constant = source_.value(old); constant.is_constant()) {
        constant.shard = shard;
        pieces_[{old, shard, {}}] = target().add_constant(constant);
      } else {
        set_copies(old, target().add_node(Scatter{shards_.size()}, {rewriter_[old]}).outputs);
      }
    }
    return pieces_.at({old, shard, {}});
  }

  // What has not been made in pieces is cut from the shard's copy.
  ValueId piece(ValueId old, Shard shard, Interval range) {
    if (old != absent && !pieces_.contains({old, shard, range})) {
      const Shape& shape = shape_of(source_, old);
      const auto bound = [&](size_t element) {
        return integers(target(), {static_cast<int64_t>(element / shape.elements(2))});
      };
      const Value copy = {&target(), whole(old, shard)};
      pieces_[{old, shard, range}] =
          apply(Slice{}, {copy, bound(range.begin), bound(range.end), integers(target(), {1})}).id;
    }
    return old == absent ? absent : pieces_.at({old, shard, range});
  }

  // Some columns of a layer: rows of its weight or its table, or entries of its bias.
  ValueId layer_piece(ValueId old, Shard shard, Interval range, bool gated = false) {
    if (old == absent) {
      return absent;
    }
    const auto [entry, is_new] = layer_pieces_.try_emplace({{old, shard, range}, gated});
    if (is_new) {
      quant::StoredTensor all = *source_.value(old).stored;
      all = all.shape.rank() == 1 ? quant::convert(all, quant::Format::F32) : all;
      const auto from = [&](size_t first) {
        return quant::slice(all, first + range.begin, range.size());
      };
      entry->second = target().add_constant(
          source_.value(old).name,
          gated ? quant::concatenate({from(0), from(all.shape[0] / 2)}) : from(0), shard);
    }
    return entry->second;
  }

  void replicate(const Node& node) {
    std::vector<std::vector<ValueId>> copies(node.outputs.size());
    for (Shard shard = 0; shard < shards_.size(); ++shard) {
      std::vector<ValueId> inputs(node.inputs.size());
      std::ranges::transform(node.inputs, inputs.begin(),
                             [&](ValueId old) { return whole(old, shard); });
      const std::vector<ValueId> results = add(node, node.op, std::move(inputs));
      for (size_t index = 0; index < results.size(); ++index) {
        copies[index].push_back(results[index]);
      }
    }
    for (size_t index = 0; index < copies.size(); ++index) {
      set_copies(node.outputs[index], copies[index]);
    }
  }

  ValueId add_experts(const Node& node, ExpertLinear op, const Piecework& work, Shard shard) {
    const Interval range = work.split[shard];
    const bool placed_whole = is_placed_whole(source_, node, shards_);
    if (placed_whole) {
      op.experts_before = range.begin;
      op.experts_after = work.split.back().end - range.end;
    }
    const auto part_of = [&](size_t input) {
      if (node.inputs[input] == absent) {
        return absent;
      }
      const ValueInfo& all = source_.value(node.inputs[input]);
      return target().add_constant(all.name, experts_piece(op, *all.stored, range, placed_whole),
                                   shard);
    };
    const ValueId x = node.inputs[ExpertLinear::X];
    return add(node, op,
               {work.inputs[ExpertLinear::X] ? piece(x, shard, range) : whole(x, shard),
                whole(node.inputs[ExpertLinear::Choices], shard), part_of(ExpertLinear::Weight),
                part_of(ExpertLinear::Bias)})[0];
  }

  ValueId add_piece(const Node& node, const Piecework& work, Shard shard) {
    if (const auto* experts = op_if<ExpertLinear>(&node)) {
      return add_experts(node, *experts, work, shard);
    }
    std::vector<ValueId> inputs;
    for (const std::optional<Split>& split : work.inputs) {
      const ValueId old = node.inputs[inputs.size()];
      const bool is_layers = (is_any_of<Linear>(node.op) && inputs.size() != Linear::Residual) ||
                             (is_any_of<Attention>(node.op) && inputs.size() == Attention::Sinks);
      inputs.push_back(!split      ? whole(old, shard)
                       : is_layers ? layer_piece(old, shard, (*split)[shard], is_gated(node))
                                   : piece(old, shard, (*split)[shard]));
    }
    if (is_any_of<Slice>(node.op)) {
      return inputs[Slice::X];
    }
    if (is_any_of<Reshape>(node.op)) {
      const Shape& shape = shape_of(source_, node.output());
      const size_t width = work.split[shard].size();
      return reshape_rows({&target(), inputs[Reshape::X]},
                          shape.rank() == 2 ? Shape{width} : Shape{width / shape[2], shape[2]})
          .id;
    }
    return add(node, node.op, std::move(inputs))[0];
  }

  // Returns those that are not empty.
  std::vector<ValueId> add_pieces(const Node& node, const Piecework& work) {
    std::vector<ValueId> added;
    for (Shard shard = 0; shard < shards_.size(); ++shard) {
      if (work.split[shard].size() != 0) {
        added.push_back(add_piece(node, work, shard));
        pieces_[{node.output(), shard, work.split[shard]}] = added.back();
      }
    }
    return added;
  }

  void join(const Node& node, const Piecework& work) {
    std::vector<ValueId> terms = add_pieces(node, work);
    if (is_any_of<ExpertLinear>(node.op) && is_placed_whole(source_, node, shards_)) {
      GatherExperts op = {shards_.size()};
      for (Shard shard = 0; shard < shards_.size(); ++shard) {
        terms.push_back(whole(node.inputs[ExpertLinear::Choices], shard));
        if (work.split[shard].size() != 0) {
          op.ends.push_back(work.split[shard].end);
        }
      }
      set_copies(node.output(), add(node, op, terms));
    } else if (flow_.is_output(node.output())) {
      rewriter_.replace(node.output(), add(node, GatherColumns{}, terms)[0]);
    } else {
      set_copies(node.output(), add(node, GatherColumns{shards_.size()}, terms));
    }
  }

  // `ends` are those of all the Linear's segments.
  std::vector<ValueId> add_partial_linear(const Node& node, Shard shard, Interval depth,
                                          std::span<const size_t> ends,
                                          std::span<const SegmentRange> subtrees) {
    const ValueInfo& weight = source_.value(node.inputs[Linear::Weight]);
    const size_t block = quant::info(weight.stored->format).block_elements;
    PartialLinear op = {.skipped = depth.begin % block};
    for (const SegmentRange& subtree : subtrees) {
      std::vector<size_t>& part = op.parts.emplace_back();
      for (size_t segment = subtree.begin; segment < subtree.end; ++segment) {
        part.push_back(ends[segment] - depth.begin);
      }
    }
    const quant::StoredTensor columns = quant::slice_columns(
        *weight.stored, depth.begin - op.skipped, round_up(op.skipped + depth.size(), block));
    return add(node, op,
               {piece(node.inputs[Linear::X], shard, depth),
                target().add_constant(weight.name, columns, shard)});
  }

  void sum_products(const Node& node, const Split& split) {
    const std::vector<size_t> ends = segment_ends(shape_of(source_, node.inputs[Linear::Weight])[1],
                                                  std::get<Linear>(node.op).segments);
    const auto segment_at = [&](size_t column) -> size_t {
      return std::ranges::upper_bound(ends, column) - ends.begin();
    };
    std::vector<ValueId> terms;
    std::vector<SegmentRange> subtrees;
    for (Shard shard = 0; shard < shards_.size(); ++shard) {
      const Interval depth = split[shard];
      if (depth.size() != 0) {
        const auto own = subtrees_of({segment_at(depth.begin), segment_at(depth.end)}, ends.size());
        std::ranges::copy(own, std::back_inserter(subtrees));
        std::ranges::copy(add_partial_linear(node, shard, depth, ends, own),
                          std::back_inserter(terms));
      }
    }
    for (Shard shard = 0; shard < shards_.size(); ++shard) {
      for (const size_t input : {Linear::Bias, Linear::Residual}) {
        if (node.inputs[input] != absent) {
          terms.push_back(whole(node.inputs[input], shard));
        }
      }
    }
    set_copies(node.output(), add(node, GatherSum{shards_.size(), merge_order(subtrees)}, terms));
  }

  void sum_embeddings(const Node& node, const Split& split) {
    const ValueId table = node.inputs[Embedding::Table];
    std::vector<ValueId> terms;
    GatherSum sum = {shards_.size()};
    for (Shard shard = 0; shard < shards_.size(); ++shard) {
      if (const Interval rows = split[shard]; rows.size() != 0) {
        const Embedding op = {.rows_before = rows.begin, .rows_after = split.back().end - rows.end};
        sum.merges.push_back(terms.empty() ? 0 : 1);
        terms.push_back(add(
            node, op,
            {layer_piece(table, shard, rows), whole(node.inputs[Embedding::Indices], shard)})[0]);
      }
    }
    set_copies(node.output(), add(node, sum, terms));
  }

  const Dataflow& flow_;
  const Graph& source_;
  const Shards& shards_;
  Rewriter rewriter_;  // It maps the values that are unsharded in the target.
  std::map<Piece, ValueId> pieces_;
  std::map<std::pair<Piece, bool>, ValueId> layer_pieces_;
};

}  // namespace

Graph shard(const Graph& graph, const Shards& shards) {
  const Dataflow flow(graph);
  const auto has_segments = [](const Node& node) {
    const auto* linear = op_if<Linear>(&node);
    return linear != nullptr && linear->segments > 1;
  };
  if (shards.size() < 2 || std::ranges::none_of(flow.nodes(), has_segments)) {
    return graph;
  }
  return Sharder(flow, shards).run(plan_sharding(flow, shards));
}

}  // namespace idaten::passes
