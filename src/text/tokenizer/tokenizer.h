// Turns text into token ids, and token ids into the bytes they print.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "text/byte_range.h"
#include "text/tokenizer/markup.h"
#include "text/tokenizer/vocabulary.h"

namespace idaten::text {

// Immutable: any number of threads may use one, and copies share their tables.
class Tokenizer {
 public:
  // Throws if the vocabulary contradicts itself or has a pattern that cannot be compiled.
  explicit Tokenizer(Vocabulary vocabulary);

  const Vocabulary& vocabulary() const;
  size_t size() const;

  // Adds no BOS. The spelling of a control token becomes that token unless it overlaps one of the
  // `literal` ranges, and likewise for the markup's tokens. Where one of the markup's texts
  // overlaps them, it gets other tokens than usual, which print the same. The ranges have no other
  // effect. Invalid UTF-8 is read as U+FFFD.
  std::vector<TokenId> encode(std::string_view text, std::span<const ByteRange> literal = {},
                              const Markup& markup = {}) const;

  // As the vocabulary has it; empty for an id out of range.
  std::string_view spelling(TokenId id) const;
  // What the token prints, which may be part of a character. Empty for a control token and for an
  // id out of range, since a model may have more embedding rows than tokens.
  std::string_view bytes(TokenId id) const;
  // The same, but the control tokens in `spelled` print their spelling.
  std::string_view bytes(TokenId id, std::span<const TokenId> spelled) const;

 private:
  class Pipeline;
  std::shared_ptr<const Pipeline> pipeline_;
};

}  // namespace idaten::text
