#include "common/partitioner.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"

namespace idaten::integrations {
namespace {

double likely_elements(const ir::Graph& graph, ir::ValueId id) {
  const Shape& shape = graph.value(id).type.shape;
  double elements = shape.is_ranked() ? 1 : default_least_work;
  for (const size_t extent : shape) {
    elements *= static_cast<double>(extent == dynamic ? likely_extent : extent);
  }
  return elements;
}

template <typename... Operators>
bool is_one_of(const ir::Node& node) {
  return (std::holds_alternative<Operators>(node.op) || ...);
}

// The graph runs in turns, Idaten's the even ones and the host's the odd. No edge leads to an
// earlier turn, so each of Idaten's turns is a group.
bool is_ours(size_t turn) {
  return turn % 2 == 0;
}

std::vector<size_t> earliest_turns(std::span<const Candidate> nodes) {
  std::vector<size_t> turns;
  for (const Candidate& node : nodes) {
    size_t turn = 0;
    for (const size_t producer : node.producers) {
      if (producer >= turns.size()) {
        fail(ErrorCode::InvalidArgument, "node '{}' is listed before node {}, which it depends on",
             node.name, producer);
      }
      turn = std::max(turn, turns[producer]);
    }
    turns.push_back(is_ours(turn) == node.verdict.refusal.empty() ? turn : turn + 1);
  }
  return turns;
}

std::vector<double> work_by_turn(std::span<const Candidate> nodes, std::span<const size_t> turns) {
  std::vector<double> work(nodes.size() + 1);
  for (size_t index = 0; index < nodes.size(); ++index) {
    work[turns[index]] += nodes[index].stays_with_readers ? 0 : nodes[index].verdict.work;
  }
  return work;
}

// Moves nodes on to their first reader: those that ask for it, and those whose turn would not pay.
void join_readers(std::span<const Candidate> nodes, double least_work, std::span<size_t> turns) {
  constexpr size_t unread = std::numeric_limits<size_t>::max();
  const std::vector<double> work = work_by_turn(nodes, turns);
  std::vector<size_t> first_reader(nodes.size(), unread);
  for (size_t index = nodes.size(); index-- > 0;) {
    size_t& turn = turns[index];
    if (const size_t reader = first_reader[index]; is_ours(turn) && reader != unread) {
      if (nodes[index].stays_with_readers) {
        turn = reader;
      } else if (work[turn] < least_work) {
        turn = is_ours(reader) ? reader : reader - 1;
      }
    }
    for (const size_t producer : nodes[index].producers) {
      first_reader[producer] = std::min(first_reader[producer], turn);
    }
  }
}

}  // namespace

double work_of(const ir::Graph& graph, const ir::Node& node) {
  using namespace ir;
  if (is_one_of<Reshape, Squeeze, Unsqueeze, Transpose, Slice, Expand, ShapeOf>(node)) {
    return 0;
  }
  const double result = likely_elements(graph, node.output());
  if (is_one_of<Linear, MatMul, Convolution, IntegerLinear, IntegerConvolution, DotProductAttention,
                Recurrent>(node)) {
    // Operands of MK and KN elements and a result of MN give MKN.
    return std::sqrt(likely_elements(graph, node.inputs[0]) *
                     likely_elements(graph, node.inputs[1]) * result);
  }
  if (is_one_of<Reduce, ArgReduce, Pool, TopK>(node)) {
    return likely_elements(graph, node.inputs[0]);
  }
  return result;
}

Verdict dry_run(const std::function<ir::Graph()>& import) {
  try {
    const ir::Graph graph = import();
    Verdict verdict;
    for (const ir::Node& node : graph.nodes()) {
      verdict.work += work_of(graph, node);
    }
    return verdict;
  } catch (const Error& error) {
    return {error.what()};
  }
}

Partitioning partition(std::span<const Candidate> nodes, double least_work,
                       const std::function<Verdict(const Group&)>& check) {
  std::vector<size_t> turns = earliest_turns(nodes);
  join_readers(nodes, least_work, turns);
  const std::vector<double> work = work_by_turn(nodes, turns);

  Partitioning result;
  std::vector<Group> groups(work.size());
  for (size_t index = 0; index < nodes.size(); ++index) {
    std::string& reason = result.reasons.emplace_back(nodes[index].verdict.refusal);
    if (is_ours(turns[index])) {
      groups[turns[index]].push_back(index);
    } else if (reason.empty()) {
      reason = "it prepares an operand for a node that stays with the host";
    }
  }
  for (size_t turn = 0; turn < groups.size(); ++turn) {
    Group& group = groups[turn];
    if (group.empty()) {
      continue;
    }
    std::string reason;
    if (work[turn] < least_work && group.size() < nodes.size()) {
      reason = formatted("its group is too small to pay: about {:.0f} operations, under {:.0f}",
                         work[turn], least_work);
    } else if (check) {
      // Every node of the group gets a copy, and a refusal may itself name them all.
      constexpr size_t longest_reason = 400;
      reason = check(group).refusal.substr(0, longest_reason);
    }
    for (const size_t index : group) {
      result.reasons[index] = reason;
    }
    if (reason.empty()) {
      result.groups.push_back(std::move(group));
    }
  }
  return result;
}

}  // namespace idaten::integrations
