// Tokens whose keys and values are cached, and the pages that hold them.
#pragma once

#include <span>
#include <vector>

#include "llm/kv_pool.h"
#include "text/tokenizer/vocabulary.h"

namespace idaten::llm {

using text::TokenId;

// The pool must outlive it.
class Sequence {
 public:
  explicit Sequence(KvPool& kv) : kv_(kv) {}
  ~Sequence() { truncate(0); }
  Sequence(const Sequence&) = delete;
  Sequence& operator=(const Sequence&) = delete;

  std::span<const TokenId> tokens() const { return tokens_; }
  size_t size() const { return tokens_.size(); }
  std::span<const int32_t> pages() const { return pages_; }

  // How many of `tokens` need no evaluation. The last one always does, since logits are not kept.
  size_t reusable(std::span<const TokenId> tokens) const;
  void truncate(size_t size);

  // Before a pass: takes the pages for this many more tokens.
  void reserve(size_t count);
  // After the pass that has cached them.
  void extend(std::span<const TokenId> tokens);

 private:
  KvPool& kv_;
  std::vector<TokenId> tokens_;
  std::vector<int32_t> pages_;
};

}  // namespace idaten::llm
