// A grammar as a graph whose edges read a byte, read a token, or call another part of the graph.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace idaten::text::grammar {

using NodeId = uint32_t;

inline constexpr uint32_t unbounded = std::numeric_limits<uint32_t>::max();
inline constexpr size_t max_edges = 500'000;

// The characters that a JSON string holds unescaped. Most tokens consist of them.
constexpr bool is_plain(char32_t code) {
  return code >= ' ' && code != '"' && code != '\\';
}

// Each call has a register, zero at first, that counts characters or items or marks properties.
enum class Step : uint8_t {
  Bytes,    // Reads a byte from `low` to `high`.
  Token,    // Reads the token `low`.
  Skip,     // Reads nothing, like all that follow.
  Call,     // Runs from the node `low` to a Return, which it cannot reach without reading.
  Return,   // Has no target.
  Within,   // Needs a register from `low` to `high`.
  Count,    // Needs a register below `high`, and adds one unless it has reached `low`.
  Mark,     // Needs the bits `low` clear, and sets them.
  Marked,   // Needs the bits `low` set.
  Missing,  // Needs one of the bits `low` clear.
};

struct Edge {
  Step step = Step::Skip;
  NodeId target = 0;
  uint32_t low = 0;
  uint32_t high = 0;
};

struct Node {
  std::vector<Edge> edges;
  // If not zero, any plain characters can be read from here: any number if it is `unbounded`, or
  // else one, and then exactly as many as the register is short of it.
  uint32_t plain_limit = 0;
};

// Whoever builds one leaves no dead ends: from whatever can be reached, the end can be.
class Network {
 public:
  const std::vector<Node>& nodes() const { return nodes_; }

  NodeId add_node();
  // Throws InvalidArgument beyond max_edges.
  void add(NodeId from, const Edge& edge);
  void link(NodeId from, NodeId to) { add(from, {Step::Skip, to}); }
  void read(NodeId from, uint8_t byte, NodeId to) { add(from, {Step::Bytes, to, byte, byte}); }
  void set_plain_limit(NodeId node, uint32_t limit) { nodes_[node].plain_limit = limit; }

  // These add a path to a new node, and return that.
  NodeId then(NodeId from, Step step, uint32_t low = 0, uint32_t high = 0);
  NodeId then(NodeId from, std::string_view bytes);

  // Copies the other's nodes, and returns what that adds to their ids.
  NodeId include(const Network& other);

 private:
  std::vector<Node> nodes_;
  size_t edges_ = 0;
};

}  // namespace idaten::text::grammar
