#include "text/grammar/network.h"

#include "base/error.h"

namespace idaten::text::grammar {
namespace {

void require_room(size_t used) {
  if (used >= max_edges) {
    fail(ErrorCode::InvalidArgument, "the grammar is too large: it has over {} transitions",
         max_edges);
  }
}

}  // namespace

NodeId Network::add_node() {
  require_room(nodes_.size());
  nodes_.emplace_back();
  return static_cast<NodeId>(nodes_.size() - 1);
}

void Network::add(NodeId from, const Edge& edge) {
  require_room(edges_++);
  nodes_[from].edges.push_back(edge);
}

NodeId Network::then(NodeId from, Step step, uint32_t low, uint32_t high) {
  const NodeId to = add_node();
  add(from, {step, to, low, high});
  return to;
}

NodeId Network::then(NodeId from, std::string_view bytes) {
  for (const uint8_t byte : bytes) {
    from = then(from, Step::Bytes, byte, byte);
  }
  return from;
}

NodeId Network::include(const Network& other) {
  const auto offset = static_cast<NodeId>(nodes_.size());
  for (const Node& node : other.nodes_) {
    const NodeId copy = add_node();
    set_plain_limit(copy, node.plain_limit);
    for (Edge edge : node.edges) {
      edge.target += offset;
      edge.low += edge.step == Step::Call ? offset : 0;
      add(copy, edge);
    }
  }
  return offset;
}

}  // namespace idaten::text::grammar
