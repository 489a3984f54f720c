// Tokens whose keys and values are cached, and the pages that hold them.
#pragma once

#include <span>
#include <vector>

#include "llm/kv_pool.h"
#include "text/tokenizer/vocabulary.h"

namespace idaten::llm {

using text::TokenId;

size_t pages_for(size_t tokens);
// How many tokens the two begin with alike.
size_t common_prefix(std::span<const TokenId> first, std::span<const TokenId> second);

// It may share pages with others, and copies one before it writes to it. The pool must outlive it.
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
  // Becomes these tokens, which those pages hold.
  void share(std::span<const TokenId> tokens, std::vector<int32_t> pages);

  // Before a pass: takes the pages for this many more tokens.
  void reserve(size_t count);
  // How many that would take.
  size_t pages_to_add(size_t count) const;
  // After the pass that has cached them.
  void extend(std::span<const TokenId> tokens);

 private:
  bool ends_in_shared_page() const;

  KvPool& kv_;
  std::vector<TokenId> tokens_;
  std::vector<int32_t> pages_;
};

}  // namespace idaten::llm
