#include "llm/speculator.h"

#include <algorithm>

#include "base/error.h"

namespace idaten::llm {

Speculator::Speculator(const Model& model, platform::WorkerPool& pool,
                       const SessionOptions& options) {
  if (options.draft_model) {
    model_.emplace(model, pool, options);
  }
}

std::vector<TokenId> Speculator::propose(const DraftRequest& request, const NgramDrafter& ngrams) {
  model_drafted_ = false;
  if (request.adaptive && costs_.needs_plain_pass()) {
    return {};
  }
  const auto length_of = [&](const Draft& draft) {
    return request.adaptive ? costs_.best_length(draft) : draft.tokens.size();
  };
  Draft draft = ngrams.draft(request.context, request.most);
  size_t length = length_of(draft);
  if (model_) {
    Draft modelled = with_subject("the draft model", [&] {
      return model_->draft(request, costs_, costs_.speed(draft, length));
    });
    if (!modelled.tokens.empty()) {
      model_drafted_ = true;
      draft = std::move(modelled);
      // Only a token that is checked shows how good the model's guesses are.
      length = std::max<size_t>(length_of(draft), 1);
    }
  }
  draft.tokens.resize(length);
  return std::move(draft.tokens);
}

void Speculator::record(const DraftOutcome& outcome) {
  costs_.record(outcome.checked, outcome.seconds);
  if (model_drafted_) {
    model_->record(outcome, costs_);
  }
}

}  // namespace idaten::llm
