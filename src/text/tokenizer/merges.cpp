#include "text/tokenizer/merges.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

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

std::vector<Merge> resolve_merges(const SpellingIndex& tokens, size_t count,
                                  const std::function<SpelledMerge(size_t rank)>& spelled,
                                  const std::function<void(SpelledMerge)>& on_unknown) {
  constexpr size_t batch = SpellingIndex::batch / 3;
  std::array<std::string, batch> joined;
  std::array<std::string_view, 3 * batch> keys;
  std::array<std::optional<TokenId>, 3 * batch> ids;
  std::vector<Merge> merges;
  merges.reserve(count);
  for (size_t first = 0; first < count; first += batch) {
    const size_t size = std::min(batch, count - first);
    for (size_t index = 0; index < size; ++index) {
      const auto [left, right] = spelled(first + index);
      keys[3 * index] = left;
      keys[3 * index + 1] = right;
      joined[index].clear();
      keys[3 * index + 2] = joined[index].append(left).append(right);
    }
    tokens.find_each(std::span(keys).first(3 * size), ids);
    for (size_t index = 0; index < size; ++index) {
      const auto left = ids[3 * index];
      const auto right = ids[3 * index + 1];
      const auto result = ids[3 * index + 2];
      if (left && right && result) {
        merges.push_back({*left, *right, *result, static_cast<uint32_t>(first + index)});
      } else {
        on_unknown({keys[3 * index], keys[3 * index + 1]});
      }
    }
  }
  return merges;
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
