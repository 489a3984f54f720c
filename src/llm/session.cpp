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
  return evaluate(replace_from(sequence_.text().size(), tokens), {});
}

void Session::append(std::span<const TokenId> tokens,
                     const std::function<void(std::span<const float>)>& visit) {
  const std::span<const TokenId> all = replace_from(sequence_.text().size(), tokens);
  if (all.size() != tokens.size()) {
    evaluator_.append(sequence_, all.first(all.size() - tokens.size()));
  }
  tokens = all.last(tokens.size());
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

std::span<const float> Session::assign(std::span<const TokenId> tokens,
                                       const std::optional<Rollback>& rollback) {
  const size_t kept =
      common_prefix(sequence_.text(), tokens.first(tokens.empty() ? 0 : tokens.size() - 1));
  return evaluate(replace_from(kept, tokens.subspan(kept)), rollback);
}

std::span<const TokenId> Session::replace_from(size_t kept, std::span<const TokenId> tokens) {
  evaluator_.check(kept, tokens);
  pending_.assign(tokens.begin(), tokens.end());
  sequence_.aim_at(kept + pending_.size());
  sequence_.truncate(kept);
  const std::span<const TokenId> lost = sequence_.text().subspan(sequence_.size());
  pending_.insert(pending_.begin(), lost.begin(), lost.end());
  return pending_;
}

// Unless told otherwise, it can come back to a prompt, whose last token is then evaluated again.
std::span<const float> Session::evaluate(std::span<const TokenId> tokens,
                                         const std::optional<Rollback>& rollback) {
  const std::array mark = {sequence_.size() + tokens.size() - 1};
  const Rollback usual = {.marks = std::span(mark).first(tokens.size() > 1 ? 1 : 0)};
  return evaluator_.append(sequence_, tokens, rollback.value_or(usual));
}

}  // namespace idaten::llm
