#include "text/tokenizer/tokenizer.h"

#include <algorithm>
#include <bitset>
#include <string>
#include <utility>

#include "base/error.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/alphabet.h"
#include "text/tokenizer/byte_pair_encoder.h"
#include "text/tokenizer/marked_text.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/split_pattern.h"
#include "text/tokenizer/word_piece.h"
#include "text/unicode.h"

namespace idaten::text {
namespace {

// A text at most triples on its way to symbols, whose positions have 32 bits.
constexpr size_t max_text_bytes = size_t{1} << 30;

}  // namespace

// The stages and their order are those of Hugging Face `tokenizers`: added tokens, normalisation,
// normalised added tokens, words, merges.
class Tokenizer::Pipeline {
 public:
  explicit Pipeline(Vocabulary vocabulary)
      : vocabulary_(std::move(vocabulary)),
        raw_tokens_(vocabulary_, AddedTokenFinder::Stage::BeforeNormalization),
        normalized_tokens_(vocabulary_, AddedTokenFinder::Stage::AfterNormalization),
        patterns_(vocabulary_.split_patterns.begin(), vocabulary_.split_patterns.end()),
        encoder_(vocabulary_),
        dropped_(encoder_.dropped_bytes()) {
    if (vocabulary_.alphabet == Alphabet::WordPiece) {
      word_piece_.emplace(vocabulary_);
    }
    printed_starts_.reserve(vocabulary_.size() + 1);
    for (TokenId id = 0; vocabulary_.contains(id); ++id) {
      append_printed(vocabulary_, id, printed_);
      printed_starts_.push_back(printed_.size());
    }
  }

  const Vocabulary& vocabulary() const { return vocabulary_; }

  std::string_view printed(TokenId id) const {
    const size_t start = printed_starts_[id];
    return std::string_view(printed_).substr(start, printed_starts_[id + 1] - start);
  }

  void encode(const MarkedText& input, const Markup& markup, std::vector<TokenId>& out) const {
    for (const auto& [range, token] : raw_tokens_.split(input, markup.tokens)) {
      if (token) {
        out.push_back(*token);
      } else {
        const MarkedText normalized = normalize(vocabulary_.normalization, input.slice(range));
        encode_normalized(normalized, markup, range.begin == 0, out);
      }
    }
  }

 private:
  void encode_normalized(const MarkedText& input, const Markup& markup, bool is_first,
                         std::vector<TokenId>& out) const {
    for (const auto& [range, token] : normalized_tokens_.split(input, markup.tokens)) {
      if (token) {
        out.push_back(*token);
      } else {
        encode_stretch(input, range, markup, is_first && range.begin == 0, out);
      }
    }
  }

  // The text between two added tokens.
  void encode_stretch(const MarkedText& input, ByteRange range, const Markup& markup, bool is_first,
                      std::vector<TokenId>& out) const {
    bool needs_space = vocabulary_.ensure_space == EnsureSpace::Always ||
                       (vocabulary_.ensure_space == EnsureSpace::First && is_first);
    size_t done = range.begin;
    const auto encode_until = [&](size_t end) {
      const std::string_view text = input.text().substr(done, end - done);
      encode_words(with_spaces(text, std::exchange(needs_space, false)), out);
    };
    for (const MarkerCopy& copy : find_copies(markup, input, range, dropped_)) {
      encode_until(copy.range.begin);
      spell_out(copy.marker, out);
      done = copy.range.end;
    }
    encode_until(range.end);
  }

  // A character at a time, which a model can still read, unless those are the usual tokens.
  void spell_out(std::string_view marker, std::vector<TokenId>& out) const {
    std::vector<std::string_view> characters;
    for (std::string_view rest = marker; !rest.empty();) {
      characters.push_back(rest.substr(0, first_character(rest).size));
      rest.remove_prefix(characters.back().size());
    }
    std::vector<TokenId> spelled;
    std::vector<TokenId> usual;
    encoder_.encode(characters, spelled);
    encode_words(marker, usual);
    if (spelled == usual) {
      spelled = encoder_.byte_tokens_of(marker).value_or(usual);
    }
    out.insert(out.end(), spelled.begin(), spelled.end());
  }

  // Patterns see the spaces of the SentencePiece alphabet marked, and byte-level text as it is.
  std::string with_spaces(std::string_view text, bool needs_space) const {
    const bool marks = vocabulary_.alphabet == Alphabet::SentencePiece;
    const std::string_view space = marks ? space_mark : " ";
    std::string out;
    if (needs_space && !text.starts_with(' ') && !text.starts_with(space)) {
      out = space;
    }
    if (marks) {
      append_spelled(Alphabet::SentencePiece, text, out);
    } else {
      out += text;
    }
    return out;
  }

  void encode_words(std::string_view text, std::vector<TokenId>& out) const {
    if (word_piece_) {
      word_piece_->encode(text, out);
      return;
    }
    std::vector<std::string_view> words = {text};
    for (const SplitPattern& pattern : patterns_) {
      words = pattern.split(words);
    }
    encoder_.encode(words, out);
  }

  Vocabulary vocabulary_;
  AddedTokenFinder raw_tokens_;
  AddedTokenFinder normalized_tokens_;
  std::vector<SplitPattern> patterns_;
  BytePairEncoder encoder_;
  std::bitset<256> dropped_;
  std::optional<WordPieceEncoder> word_piece_;  // Takes the place of the patterns and the merges.
  // What every token prints, end to end.
  std::string printed_;
  std::vector<size_t> printed_starts_ = {0};
};

Tokenizer::Tokenizer(Vocabulary vocabulary) {
  vocabulary.validate();
  pipeline_ = std::make_shared<const Pipeline>(std::move(vocabulary));
}

const Vocabulary& Tokenizer::vocabulary() const {
  return pipeline_->vocabulary();
}

size_t Tokenizer::size() const {
  return vocabulary().size();
}

std::vector<TokenId> Tokenizer::encode(std::string_view text, std::span<const ByteRange> literal,
                                       const Markup& markup) const {
  if (text.size() > max_text_bytes) {
    fail(ErrorCode::InvalidArgument, "the text has {} bytes, over the limit of {}", text.size(),
         max_text_bytes);
  }
  MarkedText input(text, literal);
  if (!is_valid_utf8(text)) {
    input.rewrite(append_repaired);
  }
  std::vector<TokenId> ids;
  pipeline_->encode(input, markup, ids);
  return ids;
}

std::string_view Tokenizer::spelling(TokenId id) const {
  return vocabulary().contains(id) ? vocabulary().spellings[id] : std::string_view();
}

std::string_view Tokenizer::bytes(TokenId id) const {
  return vocabulary().contains(id) ? pipeline_->printed(id) : std::string_view();
}

std::string_view Tokenizer::bytes(TokenId id, std::span<const TokenId> spelled) const {
  const std::string_view printed = bytes(id);
  return printed.empty() && std::ranges::count(spelled, id) != 0 ? spelling(id) : printed;
}

}  // namespace idaten::text
