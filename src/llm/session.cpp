#include "llm/session.h"

#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "llm/speculator.h"

namespace idaten::llm {

Session::Session(const Model& model, platform::WorkerPool& pool, const SessionOptions& options)
    : evaluator_(model, pool, options),
      sequence_(evaluator_.kv()),
      speculator_(std::make_unique<Speculator>(model, pool, options)) {}

Session::~Session() = default;

std::span<const float> Session::append(std::span<const TokenId> tokens) {
  return continue_from(sequence_.size(), tokens);
}

std::span<const float> Session::continue_from(size_t kept, std::span<const TokenId> tokens) {
  evaluator_.check(kept, tokens);
  tokens = hold(tokens);
  truncate(kept);
  return evaluator_.append(sequence_, tokens);
}

void Session::append(std::span<const TokenId> tokens,
                     const std::function<void(std::span<const float>)>& visit) {
  evaluator_.check(sequence_.size(), tokens);
  tokens = hold(tokens);
  constexpr size_t logit_bytes = size_t{24} << 20;
  const size_t chunk = std::min(evaluator_.prefill_chunk(),
                                divide_up(logit_bytes, model().config.vocabulary * sizeof(float)));
  while (!tokens.empty()) {
    const size_t count = std::min(chunk, tokens.size());
    evaluator_.evaluate(std::array{Continuation{&sequence_, tokens.first(count), count}});
    for (size_t row = 0; row < count; ++row) {
      visit(evaluator_.logits(row));
    }
    tokens = tokens.subspan(count);
  }
}

std::span<const float> Session::assign(std::span<const TokenId> tokens) {
  const size_t kept = sequence_.reusable(tokens);
  return continue_from(kept, tokens.subspan(kept));
}

std::span<const TokenId> Session::hold(std::span<const TokenId> tokens) {
  pending_.assign(tokens.begin(), tokens.end());
  return pending_;
}

}  // namespace idaten::llm
