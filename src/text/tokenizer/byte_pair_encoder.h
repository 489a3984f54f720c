// Byte-pair encoding: a word starts as one token per character, and neighbours merge by rank.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "text/tokenizer/list_index.h"
#include "text/tokenizer/vocabulary.h"

namespace idaten::text {

// Gives no control token but the unknown one, so ordinary text cannot forge the others.
class BytePairEncoder {
 public:
  // `vocabulary` must outlive the encoder.
  explicit BytePairEncoder(const Vocabulary& vocabulary);

  // Appends the tokens of `words`, which are valid UTF-8. A word of n bytes takes O(n log r), where
  // r is how far back a byte can change the tokens: a few tokens' length in a trained vocabulary.
  void encode(std::span<const std::string_view> words, std::vector<TokenId>& out) const;

  // A token for each byte, if the vocabulary has them.
  std::optional<std::vector<TokenId>> byte_tokens_of(std::string_view text) const;
  // The ASCII characters that give no token at all, as some control codes in SmolLM2's.
  std::bitset<256> dropped_bytes() const;

 private:
  class Merger;

  // Both ids reach the low half, which is all that std::hash keeps on a 32-bit target.
  static uint64_t pair_key(const Merge& merge) {
    return static_cast<uint64_t>(merge.left) * 0x1'0001'0001 + static_cast<uint64_t>(merge.right);
  }

  std::optional<TokenId> find_token(std::string_view spelling) const;
  void to_symbols(std::string_view spelled, std::vector<TokenId>& symbols) const;
  std::span<const TokenId> first_run(std::span<const TokenId> symbols) const;

  const Vocabulary& vocabulary_;
  SpellingIndex tokens_;  // Empty if nothing would be looked up in it.
  ListIndex<Merge, uint64_t, pair_key> merges_;
  // By code, for the Latin blocks, which include the whole byte-level alphabet.
  std::array<std::optional<TokenId>, 0x180> latin_tokens_;
  std::array<std::optional<TokenId>, 256> byte_tokens_;
  // SentencePiece's space, provided that no merge joins it to a non-space on its left.
  std::optional<TokenId> separator_;
};

}  // namespace idaten::text
