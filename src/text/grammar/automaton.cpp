#include "text/grammar/automaton.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace idaten::text::grammar {
namespace {

// In edges looked at, of about 10 ns each. A token may use what earlier ones left, up to the most.
constexpr size_t credit_for_token = 200'000;
constexpr size_t most_credit = 4'000'000;
constexpr size_t cost_of_state = 64;

constexpr size_t crowded_states = 4096;
constexpr size_t crowded_parses = 1'000'000;

[[noreturn]] void fail_as_ambiguous() {
  fail(ErrorCode::InvalidArgument,
       "the grammar is too ambiguous: too many of its alternatives match the same text");
}

}  // namespace

uint32_t ParseSets::add(std::span<const Parse> parses) {
  uint64_t hash = 0;
  for (const Parse& parse : parses) {
    for (const uint32_t part : {parse.node, parse.count, parse.callers}) {
      hash = (hash ^ hash >> 29 ^ part) * 0x9E3779B97F4A7C15;
    }
  }
  for (auto [entry, last] = by_hash_.equal_range(hash); entry != last; ++entry) {
    if (std::ranges::equal((*this)[entry->second], parses)) {
      return entry->second;
    }
  }
  parses_.insert(parses_.end(), parses.begin(), parses.end());
  starts_.push_back(parses_.size());
  return by_hash_.emplace(hash, size() - 1)->second;
}

Automaton::Automaton(const Network& network, NodeId end)
    : nodes_(network.nodes()),
      end_(end),
      table_(256, dead),
      credit_(most_credit),
      last_visits_(nodes_.size()) {}

Automaton::State Automaton::start(NodeId node) {
  visit({node});
  return close();
}

Automaton::State Automaton::after(State state, std::string_view bytes) {
  for (const uint8_t byte : bytes) {
    state = after(state, byte);
  }
  return state;
}

Automaton::State Automaton::after(State state, TokenId token, std::string_view bytes) {
  const State printed = bytes.empty() ? dead : after(state, bytes);
  spend(parses(state).size());
  for (const Parse& parse : parses(state)) {
    for (const Edge& edge : nodes_[parse.node].edges) {
      if (edge.step == Step::Token && std::cmp_equal(edge.low, token)) {
        visit({edge.target, parse.count, parse.callers});
      }
    }
  }
  if (visits_.empty()) {
    return printed;
  }
  for (const Parse& parse : parses(printed)) {
    visit(parse);
  }
  return close();
}

Automaton::State Automaton::follow(State state, uint8_t byte) {
  // The bytes around it that no edge tells from it lead to the same state.
  uint32_t low = 0;
  uint32_t high = 255;
  for (const Parse& parse : parses(state)) {
    spend(nodes_[parse.node].edges.size());
    for (const Edge& edge : nodes_[parse.node].edges) {
      if (edge.step != Step::Bytes) {
        continue;
      }
      if (edge.high < byte) {
        low = std::max(low, edge.high + 1);
      } else if (edge.low > byte) {
        high = std::min(high, edge.low - 1);
      } else {
        low = std::max(low, edge.low);
        high = std::min(high, edge.high);
        visit({edge.target, parse.count, parse.callers});
      }
    }
  }
  const State next = close();
  std::fill_n(&table_[size_t{state} << 8 | low], high - low + 1, next);
  return next;
}

void Automaton::visit(const Parse& parse) {
  uint32_t& last = last_visits_[parse.node];
  for (uint32_t index = last; index != 0; index = visits_[index - 1].previous) {
    spend(1);
    if (visits_[index - 1].parse == parse) {
      return;
    }
  }
  visits_.push_back({parse, last});
  last = visits_.size();
}

Automaton::State Automaton::close() {
  readers_.clear();
  for (size_t index = 0; index < visits_.size(); ++index) {
    const Parse parse = visits_[index].parse;
    if (expand(parse) || parse.node == end_) {
      readers_.push_back(parse);
    }
    if (index + 1 == visits_.size()) {
      enter_calls();
    }
  }
  for (const Visit& visited : visits_) {
    last_visits_[visited.parse.node] = 0;
  }
  visits_.clear();
  std::ranges::sort(readers_);
  return add_state(readers_);
}

// Returns whether the parse can read.
bool Automaton::expand(const Parse& parse) {
  const auto [node, count, callers] = parse;
  spend(nodes_[node].edges.size() + 2);
  bool reads = false;
  for (const Edge& edge : nodes_[node].edges) {
    const auto pass_if = [&](bool condition, uint32_t new_count) {
      if (condition) {
        visit({edge.target, new_count, parse.callers});
      }
    };
    switch (edge.step) {
      case Step::Bytes:
      case Step::Token:
        reads = true;
        break;
      case Step::Skip:
        pass_if(true, count);
        break;
      case Step::Call:
        calls_.push_back({edge.low, {edge.target, count, callers}});
        break;
      case Step::Return:
        for (const Parse& caller : callers_[callers]) {
          visit(caller);
        }
        break;
      case Step::Within:
        pass_if(count >= edge.low && count <= edge.high, count);
        break;
      case Step::Count:
        pass_if(count < edge.high, count < edge.low ? count + 1 : count);
        break;
      case Step::Mark:
        pass_if((count & edge.low) == 0, count | edge.low);
        break;
      case Step::Marked:
        pass_if((count & edge.low) == edge.low, count);
        break;
      case Step::Missing:
        pass_if((count & edge.low) != edge.low, count);
        break;
    }
  }
  return reads;
}

void Automaton::enter_calls() {
  std::ranges::sort(calls_);
  for (auto call = calls_.begin(); call != calls_.end();) {
    const NodeId callee = call->callee;
    for (group_.clear(); call != calls_.end() && call->callee == callee; ++call) {
      group_.push_back(call->caller);
    }
    spend(8 * group_.size());
    visit({callee, 0, callers_.add(group_)});
  }
  calls_.clear();
}

Automaton::State Automaton::add_state(std::span<const Parse> parses) {
  spend(4 * parses.size());
  const uint32_t state = states_.add(parses);
  if (size_t{state} << 8 < table_.size()) {
    return state;
  }
  if (state == unknown) {
    fail_as_ambiguous();
  }
  spend(cost_of_state);
  table_.resize(table_.size() + 256, dead);
  for (const Parse& parse : parses) {
    for (const Edge& edge : nodes_[parse.node].edges) {
      if (edge.step == Step::Bytes) {
        std::fill_n(&table_[state << 8 | edge.low], edge.high - edge.low + 1, unknown);
      }
    }
  }
  return state;
}

void Automaton::spend(size_t work) {
  if (work > credit_) {
    fail_as_ambiguous();
  }
  credit_ -= work;
}

void Automaton::renew_credit() {
  credit_ = std::min(credit_ + credit_for_token, most_credit);
}

bool Automaton::is_crowded() const {
  return states_.size() > crowded_states ||
         states_.total_parses() + callers_.total_parses() > crowded_parses;
}

Automaton::State Automaton::keep_only(State state) {
  const ParseSets states = std::exchange(states_, {});
  const ParseSets callers = std::exchange(callers_, {});
  table_.resize(256);

  // A set's callers are older than it is, so one pass down marks and one pass up copies. The new
  // ids are in the order of the old, which keeps each set sorted.
  std::vector<uint32_t> new_ids(callers.size());
  const auto mark = [&](std::span<const Parse> parses) {
    for (const Parse& parse : parses) {
      new_ids[parse.callers] = 1;
    }
  };
  const auto renumbered = [&](std::span<const Parse> parses) {
    std::vector<Parse> copy(parses.begin(), parses.end());
    for (Parse& parse : copy) {
      parse.callers = new_ids[parse.callers];
    }
    return copy;
  };
  mark(states[state]);
  for (size_t id = callers.size(); id-- > 0;) {
    if (new_ids[id] != 0) {
      mark(callers[id]);
    }
  }
  for (size_t id = 0; id < callers.size(); ++id) {
    if (new_ids[id] != 0) {
      new_ids[id] = callers_.add(renumbered(callers[id]));
    }
  }
  if (callers_.total_parses() > crowded_parses / 2) {
    fail_as_ambiguous();
  }
  return add_state(renumbered(states[state]));
}

}  // namespace idaten::text::grammar
