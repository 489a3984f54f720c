// Converts between merges and the two forms that files give them in: pairs and token scores.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/list_index.h"
#include "text/tokenizer/vocabulary.h"

namespace idaten::text {

struct SpelledMerge {
  std::string_view left;
  std::string_view right;

  // From "left right". Throws InvalidFile if there is no space.
  static SpelledMerge parse(std::string_view line);
};

// The merges of the ranks below `count`, for which `spelled` is asked in order. One whose halves
// or their concatenation are not all tokens is left out, and given to `on_unknown`.
std::vector<Merge> resolve_merges(const SpellingIndex& tokens, size_t count,
                                  const std::function<SpelledMerge(size_t rank)>& spelled,
                                  const std::function<void(SpelledMerge)>& on_unknown);

// SentencePiece joins whichever neighbours spell the token of highest score. That is byte-pair
// encoding with a merge for every way to cut a token into two tokens. There is a score per token.
std::vector<Merge> merges_from_scores(const Vocabulary& vocabulary, std::span<const float> scores);

// The inverse: each token's score is minus the rank of its first merge.
std::vector<float> scores_from_merges(const Vocabulary& vocabulary);

}  // namespace idaten::text
