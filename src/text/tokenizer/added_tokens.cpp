#include "text/tokenizer/added_tokens.h"

#include <algorithm>
#include <span>

#include "text/tokenizer/normalizer.h"
#include "text/unicode.h"

namespace idaten::text {
namespace {

// Some publishers, DeepSeek among them, leave the tokens of roles unmarked. These bars are U+FF5C.
bool is_spelled_as_special(std::string_view spelling) {
  return (spelling.starts_with("<|") && spelling.ends_with("|>")) ||
         (spelling.starts_with("<｜") && spelling.ends_with("｜>"));
}

bool touches_word(std::string_view text, ByteRange range) {
  const std::string_view before = text.substr(0, range.begin);
  const std::string_view after = text.substr(range.end);
  return (!before.empty() && is_word_character(last_character(before).code)) ||
         (!after.empty() && is_word_character(first_character(after).code));
}

// Grows `range` over the white space that the token swallows. The bytes before `taken` belong to
// earlier tokens, and are not scanned again.
ByteRange with_white_space(std::string_view text, ByteRange range, const AddedToken& token,
                           size_t taken) {
  while (token.strip_left && range.begin > taken) {
    const Character character = last_character(text.substr(0, range.begin));
    if (!is_white_space(character.code)) {
      break;
    }
    range.begin -= character.size;
  }
  while (token.strip_right && range.end < text.size()) {
    const Character character = first_character(text.substr(range.end));
    if (!is_white_space(character.code)) {
      break;
    }
    range.end = std::max(range.end + character.size, taken);
  }
  return range;
}

}  // namespace

AddedTokenFinder::AddedTokenFinder(const Vocabulary& vocabulary, Stage stage) {
  for (const AddedToken& token : vocabulary.added_tokens) {
    std::string spelling = vocabulary.spellings[token.id];
    // A spelling that is not UTF-8 could match only by cutting a character in two.
    if (token.normalized != (stage == Stage::AfterNormalization) || spelling.empty() ||
        !is_valid_utf8(spelling)) {
      continue;
    }
    if (token.normalized) {
      spelling = normalize(vocabulary.normalization, MarkedText(spelling)).text();
    }
    if (spelling.empty()) {  // BERT's normaliser drops some characters.
      continue;
    }
    first_bytes_.set(static_cast<uint8_t>(spelling[0]));
    const bool is_special = vocabulary.kinds[token.id] == TokenKind::Control ||
                            is_spelled_as_special(vocabulary.spellings[token.id]);
    entries_.push_back({std::move(spelling), token, is_special});
  }
  std::ranges::stable_sort(entries_, {}, &Entry::spelling);
}

const AddedTokenFinder::Entry* AddedTokenFinder::longest_prefix_of(std::string_view text) const {
  const Entry* longest = nullptr;
  std::span<const Entry> candidates = entries_;
  for (size_t depth = 0; depth < text.size() && !candidates.empty(); ++depth) {
    const auto byte_at_depth = [&](const Entry& entry) {
      return depth < entry.spelling.size() ? static_cast<uint8_t>(entry.spelling[depth]) : -1;
    };
    const auto [first, last] =
        std::ranges::equal_range(candidates, static_cast<uint8_t>(text[depth]), {}, byte_at_depth);
    candidates = {first, last};
    if (!candidates.empty() && candidates.front().spelling.size() == depth + 1) {
      longest = &candidates.front();
    }
  }
  return longest;
}

std::vector<AddedTokenFinder::Segment> AddedTokenFinder::split(
    const MarkedText& input, std::span<const TokenId> markup) const {
  const std::string_view text = input.text();
  std::vector<Segment> segments;
  size_t taken = 0;
  for (size_t position = 0; position < text.size();) {
    const bool may_match = first_bytes_[static_cast<uint8_t>(text[position])];
    const Entry* entry = may_match ? longest_prefix_of(text.substr(position)) : nullptr;
    if (entry == nullptr) {
      ++position;
      continue;
    }
    const ByteRange match = {position, position + entry->spelling.size()};
    position = match.end;
    const bool is_special =
        entry->is_special || std::ranges::binary_search(markup, entry->token.id);
    if ((is_special && input.overlaps_literal(match)) ||
        (entry->token.single_word && touches_word(text, match))) {
      continue;
    }
    const ByteRange range = with_white_space(text, match, entry->token, taken);
    if (taken < range.begin) {
      segments.push_back({{taken, range.begin}});
    }
    segments.push_back({range, entry->token.id});
    taken = range.end;
  }
  if (taken < text.size()) {
    segments.push_back({{taken, text.size()}});
  }
  return segments;
}

}  // namespace idaten::text
