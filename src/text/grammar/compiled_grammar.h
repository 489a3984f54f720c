// What GrammarCompiler makes and a Matcher follows.
#pragma once

#include <memory>
#include <vector>

#include "text/grammar/network.h"
#include "text/grammar/token_index.h"

namespace idaten::text {

struct CompiledGrammar {
  Tokenizer tokenizer;
  std::shared_ptr<const grammar::TokenIndex> index;
  std::vector<TokenId> spelled_tokens;
  grammar::Network network;
  grammar::NodeId start = 0;
  grammar::NodeId end = 0;  // Has no edges.
};

}  // namespace idaten::text
