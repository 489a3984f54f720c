#include "text/grammar/text_set.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/error.h"
#include "text/grammar/network.h"
#include "text/unicode.h"

namespace idaten::text::grammar {
namespace {

constexpr char32_t first_surrogate = 0xD800;
constexpr char32_t last_surrogate = 0xDFFF;
constexpr uint32_t none = unbounded;

// Where `code` leads, and the last character up to which all lead there.
TextSet::Move move_at(const TextSet& set, uint32_t state, char32_t code) {
  if (state != none) {
    const auto& moves = set.states()[state].moves;
    const auto move = std::ranges::lower_bound(moves, code, {}, &TextSet::Move::last);
    if (move != moves.end()) {
      return move->first <= code ? *move : TextSet::Move{code, move->first - 1, none};
    }
  }
  return {code, last_code_point, none};
}

uint32_t start_of(const TextSet& set) {
  return set.empty() ? none : 0;
}

bool accepts(const TextSet& set, uint32_t state) {
  return state != none && set.states()[state].accepts;
}

void append(std::vector<TextSet::Move>& moves, const TextSet::Move& move) {
  if (!moves.empty() && moves.back().target == move.target && moves.back().last + 1 == move.first) {
    moves.back().last = move.last;
  } else if (move.first <= move.last) {
    moves.push_back(move);
  }
}

}  // namespace

void Budget::spend(size_t steps) {
  spent_ += steps;
  if (shared_ != nullptr) {
    shared_->spend(steps);
  }
  if (is_spent()) {
    fail(ErrorCode::InvalidArgument, "the schema is too complex: it takes over {} steps to compile",
         most_);
  }
}

TextSet TextSet::explore(const Key& start, const Describe& describe, Budget& budget) {
  std::map<Key, uint32_t> ids = {{start, 0}};
  std::vector<const Key*> keys = {&ids.begin()->first};
  std::vector<Move> moves;
  const AddMove add = [&](char32_t first, char32_t last, const Key& target) {
    budget.spend(target.size() + 6);
    const auto [entry, is_new] = ids.try_emplace(target, keys.size());
    if (is_new) {
      keys.push_back(&entry->first);
    }
    if (keys.size() > max_text_states) {
      fail(ErrorCode::InvalidArgument, "it needs over {} states", max_text_states);
    }
    append(moves, {first, std::min<char32_t>(last, first_surrogate - 1), entry->second});
    append(moves, {std::max<char32_t>(first, last_surrogate + 1), last, entry->second});
  };
  TextSet set;
  while (set.states_.size() < keys.size()) {
    const bool is_accepting = describe(*keys[set.states_.size()], add);
    set.states_.push_back({std::exchange(moves, {}), is_accepting});
  }
  set.trim();
  return set;
}

TextSet TextSet::everything() {
  Budget budget;
  return of_length(0, unbounded, budget);
}

TextSet TextSet::of(std::span<const std::string> texts, Budget& budget) {
  TextSet set;
  set.states_.emplace_back();
  std::map<std::pair<uint32_t, char32_t>, uint32_t> children;
  for (std::string_view text : texts) {
    budget.spend(16 * text.size());
    uint32_t state = 0;
    while (!text.empty()) {
      const Character character = first_character(text);
      text.remove_prefix(character.size);
      state = children.try_emplace({state, character.code}, children.size() + 1).first->second;
    }
    set.states_.resize(children.size() + 1);
    set.states_[state].accepts = true;
  }
  for (const auto& [from, child] : children) {
    set.states_[from.first].moves.push_back({from.second, from.second, child});
  }
  set.trim();
  return set;
}

TextSet TextSet::of_length(uint32_t least, uint32_t most, Budget& budget) {
  const auto describe = [&](const Key& state, const AddMove& add) {
    const uint32_t length = state[0];
    if (length < most) {
      add(0, last_code_point, {most == unbounded ? std::min(length + 1, least) : length + 1});
    }
    return length >= least;
  };
  return explore({0}, describe, budget);
}

TextSet TextSet::combine(const TextSet& other, bool (*keeps)(bool, bool), Budget& budget) const {
  const auto describe = [&](const Key& state, const AddMove& add) {
    for (char32_t code = 0; code <= last_code_point;) {
      budget.spend(1);
      const Move left = move_at(*this, state[0], code);
      const Move right = move_at(other, state[1], code);
      const char32_t last = std::min(left.last, right.last);
      const bool left_lives = left.target != none;
      if (keeps(left_lives, right.target != none) || keeps(left_lives, false)) {
        add(code, last, {left.target, right.target});
      }
      code = last + 1;
    }
    return keeps(accepts(*this, state[0]), accepts(other, state[1]));
  };
  return explore({start_of(*this), start_of(other)}, describe, budget);
}

TextSet TextSet::intersect(const TextSet& other, Budget& budget) const {
  return combine(other, [](bool left, bool right) { return left && right; }, budget);
}

TextSet TextSet::unite(const TextSet& other, Budget& budget) const {
  return combine(other, [](bool left, bool right) { return left || right; }, budget);
}

TextSet TextSet::subtract(const TextSet& other, Budget& budget) const {
  return combine(other, [](bool left, bool right) { return left && !right; }, budget);
}

bool TextSet::contains(std::string_view text) const {
  uint32_t state = start_of(*this);
  while (!text.empty() && state != none) {
    const Character character = first_character(text);
    state = move_at(*this, state, character.code).target;
    text.remove_prefix(character.size);
  }
  return accepts(*this, state);
}

std::vector<uint32_t> TextSet::distances() const {
  std::vector<std::vector<uint32_t>> sources(states_.size());
  std::vector<uint32_t> result(states_.size(), none);
  std::vector<uint32_t> queue;
  for (uint32_t state = 0; state < states_.size(); ++state) {
    for (const Move& move : states_[state].moves) {
      sources[move.target].push_back(state);
    }
    if (states_[state].accepts) {
      result[state] = 0;
      queue.push_back(state);
    }
  }
  for (size_t index = 0; index < queue.size(); ++index) {
    for (const uint32_t source : sources[queue[index]]) {
      if (result[source] == none) {
        result[source] = result[queue[index]] + 1;
        queue.push_back(source);
      }
    }
  }
  return result;
}

void TextSet::trim() {
  std::vector<uint32_t> new_ids = distances();
  std::vector<State> kept;
  for (size_t state = 0; state < states_.size() && new_ids[0] != none; ++state) {
    if (new_ids[state] != none) {
      new_ids[state] = kept.size();
      kept.push_back(std::move(states_[state]));
    }
  }
  for (State& state : kept) {
    for (Move& move : state.moves) {
      move.target = new_ids[move.target];
    }
    std::erase_if(state.moves, [](const Move& move) { return move.target == none; });
  }
  states_ = std::move(kept);
}

}  // namespace idaten::text::grammar
