// Makes a network deterministic, as far as it is used: a byte is one look-up the second time.
#pragma once

#include <compare>
#include <cstdint>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/grammar/network.h"

namespace idaten::text::grammar {

// One way to read the text so far. All that call a node at one position share the call, so the
// stacks form a graph, and alternatives that nest do not multiply.
struct Parse {
  NodeId node = 0;
  uint32_t count = 0;    // The register.
  uint32_t callers = 0;  // The set of parses that a Return resumes.

  auto operator<=>(const Parse&) const = default;
};

// Gives equal sets one id. The empty set's is 0.
class ParseSets {
 public:
  ParseSets() { add({}); }

  // `parses` is sorted. Ids count up.
  uint32_t add(std::span<const Parse> parses);
  // Is valid until the next call of add.
  std::span<const Parse> operator[](uint32_t id) const {
    return std::span(parses_).subspan(starts_[id], starts_[id + 1] - starts_[id]);
  }
  size_t size() const { return starts_.size() - 1; }
  size_t total_parses() const { return parses_.size(); }

 private:
  std::vector<Parse> parses_;
  std::vector<size_t> starts_ = {0};
  std::unordered_multimap<uint64_t, uint32_t> by_hash_;
};

// Whatever makes a state throws InvalidArgument if the grammar is so ambiguous that it takes more
// work or memory than a token is granted.
class Automaton {
 public:
  using State = uint16_t;
  static constexpr State dead = 0;

  // The network must outlive it.
  Automaton(const Network& network, NodeId end);

  State start(NodeId node);
  State after(State state, uint8_t byte) {
    const State next = table_[size_t{state} << 8 | byte];
    return next != unknown ? next : follow(state, byte);
  }
  State after(State state, std::string_view bytes);
  // By the token's own edges, or by the bytes that it prints, if it prints any.
  State after(State state, TokenId token, std::string_view bytes);

  std::span<const Parse> parses(State state) const { return states_[state]; }

  // Grants the work for another token.
  void renew_credit();
  bool is_crowded() const;
  // Forgets all other states, and returns this one's new id.
  State keep_only(State state);

 private:
  static constexpr State unknown = 0xFFFF;

  struct Visit {
    Parse parse;
    uint32_t previous;  // The one before at its node, counted from 1.
  };
  struct Call {
    NodeId callee;
    Parse caller;

    auto operator<=>(const Call&) const = default;
  };

  void spend(size_t work);
  State follow(State state, uint8_t byte);
  void visit(const Parse& parse);
  // Adds what the visited parses reach without reading, and makes a state of them.
  State close();
  bool expand(const Parse& parse);
  void enter_calls();
  State add_state(std::span<const Parse> parses);

  const std::vector<Node>& nodes_;
  NodeId end_;
  ParseSets states_;
  ParseSets callers_;
  std::vector<State> table_;  // 256 for each state.
  size_t credit_;

  std::vector<Visit> visits_;
  std::vector<uint32_t> last_visits_;  // By node, counted from 1.
  std::vector<Call> calls_;
  std::vector<Parse> readers_;
  std::vector<Parse> group_;
};

}  // namespace idaten::text::grammar
