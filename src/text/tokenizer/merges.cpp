#include "text/tokenizer/merges.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace idaten::text {
namespace {

// Trying every cut is quadratic in a token's length. Real tokens are well under 100 bytes.
constexpr size_t max_scored_token_bytes = 1024;

std::vector<TokenId> normal_tokens_by_score(const Vocabulary& vocabulary,
                                            std::span<const float> scores) {
  std::vector<TokenId> ids;
  for (TokenId id = 0; vocabulary.contains(id); ++id) {
    if (vocabulary.kinds[id] != TokenKind::Normal) {
      continue;
    }
    if (std::isnan(scores[id])) {
      fail(ErrorCode::InvalidFile, "the score of token {} is not a number", id);
    }
    if (vocabulary.spellings[id].size() > max_scored_token_bytes) {
      fail(ErrorCode::InvalidFile, "token {} has {} bytes, over the limit of {}", id,
           vocabulary.spellings[id].size(), max_scored_token_bytes);
    }
    ids.push_back(id);
  }
  std::ranges::stable_sort(ids, std::greater(), [&](TokenId id) { return scores[id]; });
  return ids;
}

}  // namespace

SpelledMerge SpelledMerge::parse(std::string_view line) {
  const size_t space = line.find(' ', 1);
  if (space == std::string_view::npos) {
    fail(ErrorCode::InvalidFile, "the merge {:?} is not two tokens with a space between", line);
  }
  return {line.substr(0, space), line.substr(space + 1)};
}

std::optional<Merge> SpelledMerge::resolve(const SpellingIndex& tokens, size_t rank) const {
  const auto left_id = tokens.find(left);
  const auto right_id = tokens.find(right);
  const auto result = tokens.find(std::string(left).append(right));
  if (!left_id || !right_id || !result) {
    return std::nullopt;
  }
  return Merge{*left_id, *right_id, *result, static_cast<uint32_t>(rank)};
}

std::vector<Merge> merges_from_scores(const Vocabulary& vocabulary, std::span<const float> scores) {
  const SpellingIndex tokens(vocabulary.spellings);
  std::vector<Merge> merges;
  for (const TokenId id : normal_tokens_by_score(vocabulary, scores)) {
    const bool ties = !merges.empty() && scores[merges.back().result] == scores[id];
    const uint32_t rank = ties ? merges.back().rank : static_cast<uint32_t>(merges.size());
    const std::string_view spelling = vocabulary.spellings[id];
    for (size_t cut = 1; cut < spelling.size(); ++cut) {
      const auto left = tokens.find(spelling.substr(0, cut));
      if (const auto right = left ? tokens.find(spelling.substr(cut)) : std::nullopt) {
        merges.push_back({*left, *right, id, rank});
      }
    }
  }
  return merges;
}

std::vector<float> scores_from_merges(const Vocabulary& vocabulary) {
  constexpr float unmerged = -1e9F;
  std::vector<float> scores(vocabulary.size(), unmerged);
  for (const Merge& merge : vocabulary.merges) {
    scores[merge.result] = std::max(scores[merge.result], -static_cast<float>(merge.rank));
  }
  return scores;
}

}  // namespace idaten::text
