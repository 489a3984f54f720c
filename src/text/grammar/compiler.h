// Binds rules to a tokenizer's vocabulary.
#pragma once

#include <memory>
#include <span>

#include "text/grammar/rule.h"
#include "text/tokenizer/tokenizer.h"

namespace idaten::text {

// Immutable: any number of answers may follow one, each with its own grammar::Matcher.
struct CompiledGrammar;

// Any number of threads may use one. Copies share the index of the tokens, which the first call
// builds.
class GrammarCompiler {
 public:
  explicit GrammarCompiler(Tokenizer tokenizer);

  // The control tokens in `spelled_tokens` match as their spelling; others only as grammar::token.
  // Throws InvalidArgument if the grammar is too large.
  std::shared_ptr<const CompiledGrammar> compile(
      const grammar::Rule& rule, std::span<const TokenId> spelled_tokens = {}) const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace idaten::text
