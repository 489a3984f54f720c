// Cuts a text at the spellings of added tokens.
#pragma once

#include <bitset>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/byte_range.h"
#include "text/tokenizer/marked_text.h"
#include "text/tokenizer/vocabulary.h"

namespace idaten::text {

class AddedTokenFinder {
 public:
  enum class Stage { BeforeNormalization, AfterNormalization };

  // An added token, or a stretch of text between them. Never empty.
  struct Segment {
    ByteRange range;
    std::optional<TokenId> token;
  };

  // Looks for those of the vocabulary's added tokens that belong to `stage`.
  AddedTokenFinder(const Vocabulary& vocabulary, Stage stage);

  // The leftmost spelling wins, and among those the longest. `input` is valid UTF-8. The tokens in
  // `markup`, which is sorted, count as special.
  std::vector<Segment> split(const MarkedText& input, std::span<const TokenId> markup) const;

 private:
  struct Entry {
    std::string spelling;
    AddedToken token;
    bool is_special = false;  // Is not found in a literal range.
  };

  const Entry* longest_prefix_of(std::string_view text) const;

  std::vector<Entry> entries_;  // Sorted by spelling, and so a trie without nodes.
  std::bitset<256> first_bytes_;
};

}  // namespace idaten::text
