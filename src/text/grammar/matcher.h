// Follows one answer through a grammar, and says which tokens may come next.
#pragma once

#include <memory>
#include <unordered_map>

#include "text/grammar/automaton.h"
#include "text/grammar/compiled_grammar.h"

namespace idaten::text::grammar {

// Shares no cache with others, so that no answer depends on another, not even by reaching a limit.
// After it has thrown, as it does for too ambiguous a grammar, it is of no more use.
class Matcher {
 public:
  // With `drop_space`, a space at the start of the first token that prints is not matched.
  explicit Matcher(std::shared_ptr<const CompiledGrammar> grammar, bool drop_space = false);

  // Whether the text so far is a whole match. Only then are the end tokens allowed.
  bool is_complete() const;
  // Whether, besides, nothing can be added.
  bool is_exhausted() const;

  bool allows(TokenId token);
  // Holds the tokens that `allows` does. Is valid until the next call of advance.
  const TokenMask& mask();
  // Throws InvalidArgument unless the token is allowed. An end token changes nothing.
  void advance(TokenId token);

 private:
  using State = Automaton::State;

  bool is_end(TokenId token) const;
  std::string_view printed(TokenId token) const;
  State after(TokenId token);
  TokenMask find_plain_tokens();
  void walk(const Trie& trie, TokenMask& mask);

  std::shared_ptr<const CompiledGrammar> grammar_;
  Automaton automaton_;
  State state_;
  bool drop_space_;
  std::unordered_map<State, TokenMask> masks_;
};

}  // namespace idaten::text::grammar
