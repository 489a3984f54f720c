// A vocabulary arranged for finding every token that a grammar allows.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "text/tokenizer/tokenizer.h"

namespace idaten::text::grammar {

// A bit for each token id.
class TokenMask {
 public:
  static constexpr size_t word_bits = 64;

  explicit TokenMask(size_t tokens = 0) : words_((tokens + word_bits - 1) / word_bits) {}

  void add(TokenId token) { words_[token / word_bits] |= uint64_t{1} << (token % word_bits); }
  // Zero beyond the vocabulary.
  uint64_t word(size_t index) const { return index < words_.size() ? words_[index] : 0; }
  bool contains(TokenId token) const {
    return (word(token / word_bits) >> (token % word_bits) & 1) != 0;
  }
  // The lowest id, or the largest size_t if there is none.
  size_t first() const;

 private:
  std::vector<uint64_t> words_;
};

// In depth-first order, so that a walk reads memory forwards.
struct TrieNode {
  uint32_t byte : 8;
  uint32_t depth : 24;  // The bytes before this one.
  uint32_t end;         // The first node that is not under this one.
  TokenId token;        // The one that ends here, or -1.
};
using Trie = std::vector<TrieNode>;

// Holds the tokens that print something and do not end an answer. A plain one is whole plain
// characters: inside a JSON string, those are allowed wholesale.
class TokenIndex {
 public:
  explicit TokenIndex(const Tokenizer& tokenizer);

  const Trie& plain() const { return plain_; }
  const Trie& others() const { return others_; }
  size_t longest() const { return longest_; }  // In bytes.
  TokenMask plain_up_to(size_t characters) const;

 private:
  Trie plain_;
  Trie others_;
  size_t longest_ = 0;
  std::vector<TokenMask> short_plain_;  // By the most characters.
  std::vector<std::pair<size_t, TokenId>> long_plain_;
};

}  // namespace idaten::text::grammar
