// Drafts from the context itself: what followed its last tokens where they occurred before.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "llm/draft.h"

namespace idaten::llm {

// Every token shows whether the guess for it was right, checked or not. So it learns how far to
// trust a match of each length at no cost.
class NgramDrafter {
 public:
  NgramDrafter();

  // Is called whenever the context has grown by a token.
  void observe(std::span<const TokenId> context);
  // For the context that it last observed.
  Draft draft(std::span<const TokenId> context, size_t most) const;

 private:
  struct Match {
    size_t length = 0;
    size_t next = 0;  // The position after it.
  };

  Match find_match(std::span<const TokenId> context) const;

  Match match_;
  // Where the text was last copied from. After an edit, the copy is likely to go on near there.
  std::optional<size_t> source_;
  std::vector<HitRate> hit_rates_;  // By the class of a match's length.
};

}  // namespace idaten::llm
