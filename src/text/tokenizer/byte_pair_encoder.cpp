#include "text/tokenizer/byte_pair_encoder.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <string>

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

}  // namespace

// The symbols form a linked list, and the merges that apply to neighbours wait in a heap. One that
// an earlier merge has overtaken stays there, and is recognised when it comes up.
class BytePairEncoder::Merger {
 public:
  explicit Merger(const BytePairEncoder& encoder) : encoder_(encoder) {}

  void merge(std::span<const TokenId> symbols, std::vector<TokenId>& out) {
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
    for (uint32_t at = 1; nodes_[at].id != vacant; at = nodes_[at].next) {
      out.push_back(nodes_[at].id);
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
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates_;
};

BytePairEncoder::BytePairEncoder(const Vocabulary& vocabulary)
    : vocabulary_(vocabulary), tokens_(vocabulary.spellings), merges_(vocabulary.merges) {
  for (char32_t code = 0; code < latin_tokens_.size(); ++code) {
    std::string spelling;
    append_character(code, spelling);
    latin_tokens_[code] = find_token(spelling);
  }
  for (TokenId id = 0; vocabulary.contains(id); ++id) {
    const auto byte = named_byte(vocabulary.spellings[id]);
    if (byte && vocabulary.kinds[id] == TokenKind::Byte) {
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

// To SentencePiece a whole document is one word. Merging it in runs that cannot affect each other
// gives the same tokens, with a heap that stays small.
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
