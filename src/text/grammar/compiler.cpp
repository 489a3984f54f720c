#include "text/grammar/compiler.h"

#include <mutex>
#include <utility>

#include "base/error.h"
#include "text/grammar/compiled_grammar.h"

namespace idaten::text {

struct GrammarCompiler::Shared {
  explicit Shared(Tokenizer given) : tokenizer(std::move(given)) {}

  std::shared_ptr<const grammar::TokenIndex> token_index() {
    const std::scoped_lock lock(mutex);
    if (!index) {
      index = std::make_shared<grammar::TokenIndex>(tokenizer);
    }
    return index;
  }

  const Tokenizer tokenizer;
  std::mutex mutex;
  std::shared_ptr<const grammar::TokenIndex> index;
};

GrammarCompiler::GrammarCompiler(Tokenizer tokenizer)
    : shared_(std::make_shared<Shared>(std::move(tokenizer))) {}

std::shared_ptr<const CompiledGrammar> GrammarCompiler::compile(
    const grammar::Rule& rule, std::span<const TokenId> spelled_tokens) const {
  const auto require_token = [&](int64_t token) {
    if (!shared_->tokenizer.vocabulary().contains(token)) {
      fail(ErrorCode::InvalidArgument, "a grammar names token {}, but the vocabulary has {}", token,
           shared_->tokenizer.size());
    }
  };
  grammar::Network network;
  const grammar::NodeId start = network.add_node();
  const grammar::NodeId end = network.then(rule(network, start), grammar::Step::Skip);
  for (const grammar::Node& node : network.nodes()) {
    for (const grammar::Edge& edge : node.edges) {
      if (edge.step == grammar::Step::Token) {
        require_token(edge.low);
      }
    }
  }
  for (const TokenId token : spelled_tokens) {
    require_token(token);
  }
  return std::make_shared<CompiledGrammar>(CompiledGrammar{
      shared_->tokenizer, shared_->token_index(),
      std::vector(spelled_tokens.begin(), spelled_tokens.end()), std::move(network), start, end});
}

}  // namespace idaten::text
