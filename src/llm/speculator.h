// Chooses the draft that a pass checks. The choice changes an answer's speed, never its tokens.
#pragma once

#include <optional>
#include <vector>

#include "llm/model_drafter.h"
#include "llm/ngram_drafter.h"

namespace idaten::llm {

class Speculator {
 public:
  Speculator(const Model& model, platform::WorkerPool& pool, const SessionOptions& options);

  std::vector<TokenId> propose(const DraftRequest& request, const NgramDrafter& ngrams);
  void record(const DraftOutcome& outcome);

 private:
  PassCosts costs_;
  std::optional<ModelDrafter> model_;
  bool model_drafted_ = false;
};

}  // namespace idaten::llm
