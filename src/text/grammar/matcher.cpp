#include "text/grammar/matcher.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace idaten::text::grammar {
namespace {

constexpr size_t most_masks = 64;

bool may_start_plain_character(const Edge& edge) {
  return edge.step == Step::Bytes && (edge.low != edge.high || is_plain(edge.low));
}

}  // namespace

Matcher::Matcher(std::shared_ptr<const CompiledGrammar> grammar, bool drop_space)
    : grammar_(std::move(grammar)),
      automaton_(grammar_->network, grammar_->end),
      state_(automaton_.start(grammar_->start)),
      drop_space_(drop_space) {}

bool Matcher::is_complete() const {
  return std::ranges::count(automaton_.parses(state_), grammar_->end, &Parse::node) != 0;
}

bool Matcher::is_exhausted() const {
  return automaton_.parses(state_).size() == 1 && is_complete();
}

bool Matcher::is_end(TokenId token) const {
  return grammar_->tokenizer.vocabulary().is_end(token);
}

std::string_view Matcher::printed(TokenId token) const {
  return grammar_->tokenizer.bytes(token, grammar_->spelled_tokens);
}

Matcher::State Matcher::after(TokenId token) {
  if (is_end(token)) {
    return is_complete() ? state_ : Automaton::dead;
  }
  std::string_view bytes = printed(token);
  if (drop_space_ && bytes.starts_with(' ')) {
    bytes.remove_prefix(1);
    if (bytes.empty()) {
      return state_;
    }
  }
  return automaton_.after(state_, token, bytes);
}

bool Matcher::allows(TokenId token) {
  return after(token) != Automaton::dead;
}

void Matcher::advance(TokenId token) {
  const State next = after(token);
  if (next == Automaton::dead) {
    fail(ErrorCode::InvalidArgument, "the grammar does not allow token {} here", token);
  }
  state_ = next;
  if (drop_space_ && !is_end(token) && !printed(token).empty()) {
    drop_space_ = false;
    masks_.clear();
  }
  automaton_.renew_credit();
  if (automaton_.is_crowded()) {
    state_ = automaton_.keep_only(state_);
    masks_.clear();
  } else if (masks_.size() > most_masks) {
    masks_.clear();
  }
}

const TokenMask& Matcher::mask() {
  if (const auto known = masks_.find(state_); known != masks_.end()) {
    return known->second;
  }
  TokenMask mask = find_plain_tokens();
  walk(grammar_->index->others(), mask);

  std::vector<TokenId> special = grammar_->tokenizer.vocabulary().end_tokens;
  special.insert(special.end(), grammar_->spelled_tokens.begin(), grammar_->spelled_tokens.end());
  for (const Parse& parse : automaton_.parses(state_)) {
    for (const Edge& edge : grammar_->network.nodes()[parse.node].edges) {
      if (edge.step == Step::Token) {
        special.push_back(static_cast<TokenId>(edge.low));
      }
    }
  }
  for (const TokenId token : special) {
    if (allows(token)) {
      mask.add(token);
    }
  }
  return masks_[state_] = std::move(mask);
}

TokenMask Matcher::find_plain_tokens() {
  const TokenIndex& index = *grammar_->index;
  size_t room = 0;
  bool others_may_read = drop_space_;
  for (const Parse& parse : automaton_.parses(state_)) {
    const Node& node = grammar_->network.nodes()[parse.node];
    if (node.plain_limit == 0) {
      others_may_read |= std::ranges::any_of(node.edges, may_start_plain_character);
    } else {
      room = std::max<size_t>(
          room, node.plain_limit == unbounded ? unbounded : node.plain_limit - parse.count + 1);
    }
  }
  TokenMask mask = room == 0 ? TokenMask(grammar_->tokenizer.size()) : index.plain_up_to(room);
  if (others_may_read && room < index.longest()) {
    walk(index.plain(), mask);
  }
  return mask;
}

void Matcher::walk(const Trie& trie, TokenMask& mask) {
  std::vector<State> path(grammar_->index->longest() + 1, state_);
  const bool drop_space = drop_space_;
  for (size_t index = 0; index < trie.size();) {
    const TrieNode node = trie[index];
    const State next = drop_space && node.depth == 0 && node.byte == ' '
                           ? state_
                           : automaton_.after(path[node.depth], static_cast<uint8_t>(node.byte));
    if (next == Automaton::dead) {
      index = node.end;
      continue;
    }
    if (node.token >= 0) {
      mask.add(node.token);
    }
    path[node.depth + 1] = next;
    ++index;
  }
}

}  // namespace idaten::text::grammar
