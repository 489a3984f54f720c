#include "text/tokenizer/byte_pair_encoder.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <string>
#include <utility>

#include "text/tokenizer/alphabet.h"
#include "text/unicode.h"

namespace idaten::text {
namespace {

bool is_ordinary(TokenKind kind) {
  return kind != TokenKind::Control && kind != TokenKind::Unused;
}

bool merges_across_spaces(const Vocabulary& vocabulary) {
  return std::ranges::any_of(vocabulary.merges, [&](const Merge& merge) {
    return vocabulary.spellings[merge.right].starts_with(space_mark) &&
           !vocabulary.spellings[merge.left].ends_with(space_mark);
  });
}

// Byte-level characters are all Latin, and those have a table of their own.
bool needs_spelling_index(const Vocabulary& vocabulary) {
  return vocabulary.alphabet != Alphabet::ByteLevel || vocabulary.ignore_merges;
}

std::optional<char32_t> sole_character(std::string_view spelling) {
  if (spelling.empty() || spelling.size() > 4) {
    return std::nullopt;
  }
  const Character character = first_character(spelling);
  const bool is_sole =
      character.status == Character::Status::Valid && character.size == spelling.size();
  return is_sole ? std::optional(character.code) : std::nullopt;
}

}  // namespace

// The symbols form a linked list, and the merges that apply to neighbours wait in a heap. One that
// an earlier merge has overtaken stays there, and is recognised when it comes up.
class BytePairEncoder::Merger {
 public:
  explicit Merger(const BytePairEncoder& encoder) : encoder_(encoder) {}

  // A long word is merged a window at a time, which keeps the heap small. Tokens are a word's
  // encoding exactly when each two neighbours are the encoding of their own symbols. So a window
  // starts a few tokens back, and fits on if it gives the first of those again.
  void merge(std::span<const TokenId> symbols, std::vector<TokenId>& out) {
    constexpr size_t window = 128;
    size_t overlap = 3;  // In tokens. It only grows, so that few windows are merged in vain.
    const size_t earlier = out.size();
    starts_.assign(1, 0);
    while (starts_.back() < symbols.size()) {
      const size_t done = starts_.back();
      const size_t tokens = starts_.size() - 1;
      const size_t kept = tokens - std::min(tokens, overlap);
      const size_t first = starts_[kept];
      const size_t end = std::min(symbols.size(), done + std::max(window, done - first));
      merge_window(symbols.subspan(first, end - first));
      if (kept != 0 && first + nodes_[1].next - 1 != starts_[kept + 1]) {
        overlap *= 2;
        continue;
      }
      out.resize(earlier + kept);
      starts_.resize(kept + 1);
      for (uint32_t at = 1; nodes_[at].id != vacant; at = nodes_[at].next) {
        out.push_back(nodes_[at].id);
        starts_.push_back(first + nodes_[at].next - 1);
      }
    }
  }

 private:
  static constexpr TokenId vacant = -1;

  struct Node {
    TokenId id = vacant;
    uint32_t previous = 0;
    uint32_t next = 0;
  };

  struct Candidate {
    uint64_t rank_and_position = 0;
    const Merge* merge = nullptr;

    bool operator>(const Candidate& other) const {
      return rank_and_position > other.rank_and_position;
    }
  };

  void merge_window(std::span<const TokenId> symbols) {
    // A vacant node at either end spares the checks for a missing neighbour.
    nodes_.assign(symbols.size() + 2, Node{});
    for (uint32_t at = 1; at <= symbols.size(); ++at) {
      nodes_[at] = {symbols[at - 1], at - 1, at + 1};
      offer(at - 1, at);
    }
    while (!candidates_.empty()) {
      const Candidate candidate = candidates_.top();
      candidates_.pop();
      apply(*candidate.merge, static_cast<uint32_t>(candidate.rank_and_position));
    }
  }

  void offer(uint32_t left, uint32_t right) {
    const Merge pair = {nodes_[left].id, nodes_[right].id};
    if (pair.left == vacant || pair.right == vacant) {
      return;
    }
    if (const auto index = encoder_.merges_.find(pair_key(pair))) {
      const Merge& merge = encoder_.vocabulary_.merges[*index];
      if (is_ordinary(encoder_.vocabulary_.kinds[merge.result])) {
        candidates_.push({(uint64_t{merge.rank} << 32) | left, &merge});
      }
    }
  }

  void apply(const Merge& merge, uint32_t at) {
    Node& left = nodes_[at];
    Node& right = nodes_[left.next];
    if (left.id != merge.left || right.id != merge.right) {
      return;
    }
    left.id = merge.result;
    left.next = right.next;
    right.id = vacant;
    nodes_[left.next].previous = at;
    offer(left.previous, at);
    offer(at, left.next);
  }

  const BytePairEncoder& encoder_;
  std::vector<Node> nodes_;
  std::vector<size_t> starts_;  // The first symbol of each of the word's tokens, then the end.
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates_;
};

BytePairEncoder::BytePairEncoder(const Vocabulary& vocabulary)
    : vocabulary_(vocabulary),
      tokens_(needs_spelling_index(vocabulary) ? std::span(vocabulary.spellings)
                                               : std::span<const std::string>()),
      merges_(vocabulary.merges) {
  for (TokenId id = 0; vocabulary.contains(id); ++id) {
    const std::string& spelling = vocabulary.spellings[id];
    if (const auto code = sole_character(spelling); code && *code < latin_tokens_.size()) {
      latin_tokens_[*code] = is_ordinary(vocabulary.kinds[id]) ? std::optional(id) : std::nullopt;
    }
    if (const auto byte =
            vocabulary.kinds[id] == TokenKind::Byte ? named_byte(spelling) : std::nullopt) {
      byte_tokens_[*byte] = id;
    }
  }
  if (vocabulary.alphabet == Alphabet::SentencePiece && !merges_across_spaces(vocabulary)) {
    separator_ = find_token(space_mark);
  }
}

std::optional<TokenId> BytePairEncoder::find_token(std::string_view spelling) const {
  const auto id = tokens_.find(spelling);
  return id && is_ordinary(vocabulary_.kinds[*id]) ? id : std::nullopt;
}

void BytePairEncoder::to_symbols(std::string_view spelled, std::vector<TokenId>& symbols) const {
  const auto byte_token = [&](char byte) { return byte_tokens_[static_cast<uint8_t>(byte)]; };
  symbols.clear();
  while (!spelled.empty()) {
    const Character character = first_character(spelled);
    const std::string_view bytes = spelled.substr(0, character.size);
    spelled.remove_prefix(character.size);
    const bool is_latin = character.code < latin_tokens_.size();
    if (const auto id = is_latin ? latin_tokens_[character.code] : find_token(bytes)) {
      symbols.push_back(*id);
    } else if (std::ranges::all_of(bytes,
                                   [&](char byte) { return byte_token(byte).has_value(); })) {
      for (const char byte : bytes) {
        symbols.push_back(*byte_token(byte));
      }
    } else if (const auto unknown = vocabulary_.unknown) {
      if (!vocabulary_.fuse_unknown || symbols.empty() || symbols.back() != unknown) {
        symbols.push_back(*unknown);
      }
    }
  }
}

std::optional<std::vector<TokenId>> BytePairEncoder::byte_tokens_of(std::string_view text) const {
  std::vector<TokenId> ids;
  if (vocabulary_.alphabet == Alphabet::ByteLevel) {
    std::string spelled;
    append_spelled(vocabulary_.alphabet, text, spelled);
    to_symbols(spelled, ids);
  } else {
    for (const char byte : text) {
      if (const auto id = byte_tokens_[static_cast<uint8_t>(byte)]) {
        ids.push_back(*id);
      }
    }
  }
  return ids.size() == text.size() ? std::optional(std::move(ids)) : std::nullopt;
}

std::bitset<256> BytePairEncoder::dropped_bytes() const {
  std::bitset<256> dropped;
  std::vector<TokenId> symbols;
  for (size_t code = 0; code < 0x80; ++code) {
    std::string spelled;
    append_spelled(vocabulary_.alphabet, std::string(1, static_cast<char>(code)), spelled);
    to_symbols(spelled, symbols);
    dropped[code] = symbols.empty();
  }
  return dropped;
}

// To SentencePiece a whole document is one word. Merging it in runs that cannot affect each other
// gives the same tokens, with the smallest heaps and no overlaps.
std::span<const TokenId> BytePairEncoder::first_run(std::span<const TokenId> symbols) const {
  const auto last = std::ranges::adjacent_find(symbols, [&](TokenId left, TokenId right) {
    return right == separator_ && left != separator_;
  });
  return last == symbols.end() ? symbols : std::span(symbols.begin(), last + 1);
}

void BytePairEncoder::encode(std::span<const std::string_view> words,
                             std::vector<TokenId>& out) const {
  Merger merger(*this);
  std::string spelled;
  std::vector<TokenId> symbols;
  for (const std::string_view word : words) {
    spelled.clear();
    append_spelled(vocabulary_.alphabet, word, spelled);
    const auto whole = vocabulary_.ignore_merges ? tokens_.find(spelled) : std::nullopt;
    if (whole && vocabulary_.kinds[*whole] == TokenKind::Normal) {
      out.push_back(*whole);
      continue;
    }
    to_symbols(spelled, symbols);
    for (std::span<const TokenId> rest = symbols; !rest.empty();) {
      const std::span<const TokenId> run = first_run(rest);
      merger.merge(run, out);
      rest = rest.subspan(run.size());
    }
  }
}

}  // namespace idaten::text
