#include <algorithm>
#include <map>

#include "passes/passes.h"
#include "passes/rewriter.h"

namespace idaten::passes {
namespace {

using namespace ir;

// How many of a node's inputs are parts that it gathers. They come first.
size_t gathered_parts(const Node& node) {
  if (const auto* sum = op_if<GatherSum>(&node)) {
    return sum->parts();
  }
  if (const auto* experts = op_if<GatherExperts>(&node)) {
    return experts->ends.size();
  }
  return is_any_of<GatherColumns>(node.op) ? node.inputs.size() : 0;
}

// What runs between two collectives, and the gathers whose parts the second one carries.
struct Round {
  std::vector<const Node*> nodes;
  std::vector<const Node*> gathers;
};

// Gathers that do not wait for each other, such as the experts' and a shared expert's, fall in one
// round. It looks at every rank's nodes, so that all ranks find the same rounds.
std::vector<Round> rounds_of(const Graph& graph) {
  std::vector<size_t> round_of(graph.values().size());
  const auto latest = [&](std::span<const ValueId> values) {
    size_t round = 0;
    for (const ValueId id : values) {
      round = id == absent ? round : std::max(round, round_of[id]);
    }
    return round;
  };
  std::vector<Round> rounds(1);
  for (const Node& node : graph.nodes()) {
    size_t round = latest(node.inputs);
    if (const size_t parts = gathered_parts(node); parts != 0) {
      const size_t sent = latest(std::span(node.inputs).first(parts));
      rounds[sent].gathers.push_back(&node);
      round = std::max(round, sent + 1);
    }
    rounds.resize(std::max(rounds.size(), round + 1));
    rounds[round].nodes.push_back(&node);
    for (const ValueId id : node.outputs) {
      round_of[id] = round;
    }
  }
  return rounds;
}

// For each value that has a row for each token, an input of the graph with as many rows. Only that
// tells a rank the size of a part that it does not compute.
std::vector<ValueId> row_sources(const Graph& graph) {
  std::vector<ValueId> sources(graph.values().size(), absent);
  for (const ValueId id : graph.inputs()) {
    sources[id] = id;
  }
  for (const Node& node : graph.nodes()) {
    const auto* gather = op_if<Gather>(&node);
    const auto inputs =
        std::span(node.inputs)
            .subspan(gather != nullptr && gather->axis == 0 ? size_t{Gather::Indices} : 0);
    const auto first = std::ranges::find_if(
        inputs, [&](ValueId id) { return id != absent && sources[id] != absent; });
    for (const ValueId id : node.outputs) {
      sources[id] = first == inputs.end() ? absent : sources[*first];
    }
  }
  return sources;
}

// Neighbouring parts of a gather that one rank combines, and sends as one.
struct Bundle {
  size_t rank;
  std::vector<ValueId> parts;
  // Of a sum: GatherSum::merges within the bundle, and the entry for the whole of it.
  std::vector<size_t> inner_merges = {0};
  size_t outer_merges = 0;
  // Of experts: where the first part's begin, and where each part's end.
  size_t first_expert = 0;
  std::vector<size_t> expert_ends;
  ValueId received = absent;
};

class RankKeeper {
 public:
  RankKeeper(const Graph& source, const Shards& shards, size_t rank)
      : flow_(source),
        source_(source),
        shards_(shards),
        rank_(rank),
        own_(shards.of_rank(rank)),
        row_sources_(row_sources(source)),
        rewriter_(source) {}

  Graph run() {
    for (ValueId id = 0; id < source_.values().size(); ++id) {
      if (source_.value(id).is_constant() && is_own(source_.value(id).shard)) {
        ValueInfo constant = source_.value(id);
        constant.shard -= own_.begin;
        rewriter_.replace(id, target().add_constant(constant));
      }
    }
    for (const Round& round : rounds_of(source_)) {
      for (const Node* node : round.nodes) {
        keep(*node);
      }
      if (!round.gathers.empty()) {
        exchange(round.gathers);
      }
    }
    return rank_ == 0 ? rewriter_.finish() : std::move(target());
  }

 private:
  Graph& target() { return rewriter_.target(); }
  bool is_own(Shard shard) const { return shard >= own_.begin && shard < own_.end; }
  size_t rank_of(ValueId part) const { return shards_.rank_of(source_.value(part).shard); }

  // Such as the logits.
  bool is_only_an_output(const Node& gather) const {
    return source_.value(gather.output()).shard == unsharded && flow_.is_output(gather.output()) &&
           flow_.uses(gather.output()) == 1;
  }

  void keep(const Node& node) {
    const Shard shard = source_.value(node.output()).shard;
    if (gathered_parts(node) != 0) {
      if (rank_ == 0 || !is_only_an_output(node)) {
        finish_gather(node);
      }
    } else if (is_any_of<Scatter>(node.op)) {
      add_copies(node, Scatter{own_.size()}, rewriter_.inputs_of(node));
    } else if (shard == unsharded || is_own(shard)) {
      rewriter_.copy(node);
    }
  }

  // Of a node that has a result for each shard, or one for none.
  void add_copies(const Node& old, const Operator& op, std::vector<ValueId> inputs) {
    const size_t first = old.outputs.size() == 1 ? 0 : own_.begin;
    const std::vector<ValueId> copies = target().add_node(op, std::move(inputs), old.name).outputs;
    for (size_t index = 0; index < copies.size(); ++index) {
      rewriter_.replace(old.outputs[first + index], copies[index]);
    }
  }

  // A rank makes every addition whose terms are all its own, which leaves the order as it was.
  std::vector<Bundle> bundle_sum(const Node& node, const GatherSum& op) const {
    std::vector<Bundle> bundles;
    for (size_t part = 0; part < op.parts(); ++part) {
      bundles.push_back({rank_of(node.inputs[part]), {node.inputs[part]}});
      for (size_t merge = 0; merge < op.merges[part]; ++merge) {
        Bundle& left = bundles[bundles.size() - 2];
        Bundle& right = bundles.back();
        if (left.rank != right.rank || left.outer_merges != 0 || right.outer_merges != 0) {
          ++right.outer_merges;
          continue;
        }
        std::ranges::copy(right.parts, std::back_inserter(left.parts));
        std::ranges::copy(right.inner_merges, std::back_inserter(left.inner_merges));
        ++left.inner_merges.back();
        bundles.pop_back();
      }
    }
    return bundles;
  }

  std::vector<Bundle> bundle(const Node& gather) const {
    if (const auto* sum = op_if<GatherSum>(&gather)) {
      return bundle_sum(gather, *sum);
    }
    const auto* experts = op_if<GatherExperts>(&gather);
    std::vector<Bundle> bundles;
    for (size_t part = 0; part < gathered_parts(gather); ++part) {
      const size_t rank = rank_of(gather.inputs[part]);
      if (experts == nullptr || bundles.empty() || bundles.back().rank != rank) {
        bundles.push_back({rank});
        bundles.back().first_expert = experts != nullptr && part != 0 ? experts->ends[part - 1] : 0;
      }
      bundles.back().parts.push_back(gather.inputs[part]);
      if (experts != nullptr) {
        bundles.back().expert_ends.push_back(experts->ends[part]);
      }
    }
    return bundles;
  }

  ValueId choices_of(const Node& gather) {
    return rewriter_[gather.inputs[gathered_parts(gather) + own_.begin]];
  }

  ValueId combine(const Node& gather, const Bundle& bundle) {
    std::vector<ValueId> terms(bundle.parts.size());
    std::ranges::transform(bundle.parts, terms.begin(), [&](ValueId id) { return rewriter_[id]; });
    if (terms.size() == 1) {
      return terms.front();
    }
    if (const auto* all = op_if<GatherExperts>(&gather)) {
      // The slots of other ranks' experts come from the parts at either end, and are not sent.
      GatherExperts op = {1, bundle.expert_ends};
      op.ends.back() = all->ends.back();
      terms.push_back(choices_of(gather));
      return target().add_node(op, terms, gather.name).output();
    }
    return target().add_node(GatherSum{1, bundle.inner_merges}, terms, gather.name).output();
  }

  void exchange(std::span<const Node* const> gathers) {
    AllGather op = {.rank = rank_, .is_for_first_rank = true};
    std::vector<ValueId> guides;
    std::vector<ValueId> own_parts;
    for (const Node* gather : gathers) {
      op.is_for_first_rank &= is_only_an_output(*gather);
      for (const Bundle& sent : bundles_[gather] = bundle(*gather)) {
        const bool is_of_experts = !sent.expert_ends.empty();
        op.parts.push_back({sent.rank, shape_of(source_, sent.parts.front()), sent.first_expert,
                            is_of_experts ? sent.expert_ends.back() : 0});
        guides.push_back(is_of_experts ? choices_of(*gather)
                                       : rewriter_[row_sources_[sent.parts.front()]]);
        if (sent.rank == rank_) {
          own_parts.push_back(combine(*gather, sent));
        }
      }
    }
    std::ranges::copy(own_parts, std::back_inserter(guides));
    auto result = target().add_node(op, guides, gathers.front()->name).outputs.begin();
    for (const Node* gather : gathers) {
      for (Bundle& sent : bundles_[gather]) {
        sent.received = *result++;
      }
    }
  }

  void finish_gather(const Node& node) {
    std::vector<ValueId> inputs;
    GatherSum sum = {own_.size()};
    GatherExperts experts = {own_.size()};
    for (const Bundle& sent : bundles_.at(&node)) {
      inputs.push_back(sent.received);
      sum.merges.push_back(sent.outer_merges);
      if (!sent.expert_ends.empty()) {
        experts.ends.push_back(sent.expert_ends.back());
      }
    }
    // After the parts, each shard has equally many inputs of its own.
    const auto rest = std::span(node.inputs).subspan(gathered_parts(node));
    const size_t each = rest.size() / shards_.size();
    for (const ValueId id : rest.subspan(own_.begin * each, own_.size() * each)) {
      inputs.push_back(rewriter_[id]);
    }
    if (const auto* columns = op_if<GatherColumns>(&node)) {
      add_copies(node, GatherColumns{columns->shards == 0 ? 0 : own_.size()}, inputs);
    } else {
      add_copies(node, is_any_of<GatherSum>(node.op) ? Operator(sum) : Operator(experts), inputs);
    }
  }

  const Dataflow flow_;
  const Graph& source_;
  const Shards& shards_;
  size_t rank_;
  Interval own_;
  std::vector<ValueId> row_sources_;
  Rewriter rewriter_;
  std::map<const Node*, std::vector<Bundle>> bundles_;
};

}  // namespace

Graph keep_rank(const Graph& graph, const Shards& shards, size_t rank) {
  return RankKeeper(graph, shards, rank).run();
}

}  // namespace idaten::passes
