#include "text/grammar/token_index.h"

#include <algorithm>
#include <bit>
#include <string_view>

#include "text/grammar/network.h"
#include "text/unicode.h"

namespace idaten::text::grammar {
namespace {

// Few tokens have more characters than this.
constexpr size_t short_characters = 16;

// Zero unless all are plain.
size_t count_plain_characters(std::string_view bytes) {
  size_t count = 0;
  for (; !bytes.empty(); ++count) {
    const Character character = first_character(bytes);
    if (character.status != Character::Status::Valid || !is_plain(character.code)) {
      return 0;
    }
    bytes.remove_prefix(character.size);
  }
  return count;
}

struct Entry {
  Entry(std::string_view text, TokenId id) : bytes(text), token(id) {
    for (size_t index = 0; index < sizeof(head); ++index) {
      head = head << 8 | (index < text.size() ? static_cast<uint8_t>(text[index]) : 0);
    }
  }

  uint64_t head = 0;  // The first bytes, which settle most comparisons without a cache miss.
  std::string_view bytes;
  TokenId token;
};

Trie build_trie(std::vector<Entry>& entries) {
  std::ranges::sort(entries, [](const Entry& left, const Entry& right) {
    return left.head != right.head ? left.head < right.head : left.bytes < right.bytes;
  });
  Trie trie;
  std::vector<size_t> path;
  const auto close_down_to = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back()) {
      trie[path.back()].end = trie.size();
    }
  };
  std::string_view previous;
  for (const Entry& entry : entries) {
    const size_t shared = std::ranges::mismatch(entry.bytes, previous).in1 - entry.bytes.begin();
    // A second token with the same bytes gets a last node of its own.
    close_down_to(std::min(shared, entry.bytes.size() - 1));
    while (path.size() < entry.bytes.size()) {
      const auto depth = static_cast<uint32_t>(path.size());
      path.push_back(trie.size());
      trie.push_back({static_cast<uint8_t>(entry.bytes[depth]), depth, 0, -1});
    }
    trie.back().token = entry.token;
    previous = entry.bytes;
  }
  close_down_to(0);
  return trie;
}

}  // namespace

size_t TokenMask::first() const {
  const auto found = std::ranges::find_if(words_, [](uint64_t bits) { return bits != 0; });
  return found == words_.end() ? SIZE_MAX
                               : (found - words_.begin()) * word_bits + std::countr_zero(*found);
}

TokenIndex::TokenIndex(const Tokenizer& tokenizer)
    : short_plain_(short_characters + 1, TokenMask(tokenizer.size())) {
  TokenMask ends(tokenizer.size());
  for (const TokenId token : tokenizer.vocabulary().end_tokens) {
    ends.add(token);
  }
  std::vector<Entry> plain;
  std::vector<Entry> others;
  plain.reserve(tokenizer.size());
  for (TokenId token = 0; std::cmp_less(token, tokenizer.size()); ++token) {
    const std::string_view bytes = tokenizer.bytes(token);
    if (bytes.empty() || ends.contains(token)) {
      continue;
    }
    longest_ = std::max(longest_, bytes.size());
    const size_t characters = count_plain_characters(bytes);
    (characters == 0 ? others : plain).emplace_back(bytes, token);
    if (characters > short_characters) {
      long_plain_.emplace_back(characters, token);
    }
    for (size_t most = characters; most != 0 && most <= short_characters; ++most) {
      short_plain_[most].add(token);
    }
  }
  plain_ = build_trie(plain);
  others_ = build_trie(others);
}

TokenMask TokenIndex::plain_up_to(size_t characters) const {
  TokenMask mask = short_plain_[std::min(characters, short_characters)];
  for (const auto& [size, token] : long_plain_) {
    if (size <= characters) {
      mask.add(token);
    }
  }
  return mask;
}

}  // namespace idaten::text::grammar
