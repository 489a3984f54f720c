// The description of a tokenizer, whichever kind of file it came from.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace idaten::text {

using TokenId = int32_t;

enum class Alphabet : uint8_t {
  ByteLevel,      // Each byte is spelled as one printable character, as in GPT-2.
  SentencePiece,  // Text is spelled as it is, with U+2581 for a space.
  WordPiece,      // Likewise, without spaces, and with "##" before all but a word's first piece.
};

enum class TokenKind : uint8_t {
  Normal,       // Spelled in the alphabet.
  Byte,         // "<0x0A>": one byte of a character that has no token.
  UserDefined,  // Spelled as plain text, and printed: "<think>".
  Control,      // Spelled as plain text, and not printed: "<|im_end|>".
  Unused,       // Fills a gap in the ids.
};

// A token that is cut out of the text wherever its spelling occurs, before any merging.
struct AddedToken {
  TokenId id = 0;
  bool strip_left = false;   // Swallows the white space before it.
  bool strip_right = false;  // Swallows the white space after it.
  bool single_word = false;  // Does not match next to a word character.
  bool normalized = false;   // Is looked for after normalisation, not before.
};

// The lowest rank merges first, and among equal ranks the leftmost pair.
struct Merge {
  TokenId left = 0;
  TokenId right = 0;
  TokenId result = 0;
  uint32_t rank = 0;
};

// BERT's normaliser, in this order.
struct BertNormalization {
  bool clean = true;  // Drops control characters, and makes white space plain.
  bool space_ideographs = true;
  bool strip_accents = true;
  bool lowercase = true;
};

// What happens, in this order, to each stretch of text between added tokens.
struct Normalization {
  bool nfc = false;
  bool prepend_space = false;  // As U+2581, even if there is one already.
  bool mark_spaces = false;    // As U+2581, early enough for normalised added tokens to see it.
  std::optional<BertNormalization> bert;
};

// Which stretches of normalised text get a leading space if they lack one.
enum class EnsureSpace : uint8_t { Never, First, Always };

struct Vocabulary {
  Alphabet alphabet = Alphabet::ByteLevel;
  // Both are indexed by id.
  std::vector<std::string> spellings;
  std::vector<TokenKind> kinds;
  std::vector<AddedToken> added_tokens;

  Normalization normalization;
  EnsureSpace ensure_space = EnsureSpace::Never;
  // Regular expressions. Each cuts the pieces that the one before left, at both ends of every
  // match. The last pieces are the words, and no merge crosses from one word to the next.
  std::vector<std::string> split_patterns;

  // Sorted by rank.
  std::vector<Merge> merges;
  // A word that is itself a token is taken whole, whether or not the merges lead to it.
  bool ignore_merges = false;
  // Stands for a character that has neither a token nor byte tokens; otherwise that is dropped.
  std::optional<TokenId> unknown;
  bool fuse_unknown = false;
  // WordPiece has no merges. A word of more characters than this is the unknown token.
  size_t longest_word = 100;

  std::optional<TokenId> bos;
  std::optional<TokenId> eos;
  // Whether the model expects them around a text. Tokenizer::encode adds neither.
  bool add_bos = false;
  bool add_eos = false;
  // Every token that ends an answer, eos included.
  std::vector<TokenId> end_tokens;

  size_t size() const { return spellings.size(); }
  bool contains(int64_t id) const { return id >= 0 && id < std::ssize(spellings); }
  bool is_end(TokenId id) const { return std::ranges::count(end_tokens, id) != 0; }

  // Does nothing if `id` is an end token already.
  void add_end_token(TokenId id);

  // Throws InvalidArgument if an id is out of range or the fields contradict each other.
  void validate() const;

  // If so, one space at the start of an answer belongs to the encoding and is not to be printed.
  // A space at the start of a raw prompt's continuation is real.
  bool adds_leading_space() const {
    return normalization.prepend_space || ensure_space != EnsureSpace::Never;
  }
};

}  // namespace idaten::text
