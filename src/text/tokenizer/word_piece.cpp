#include "text/tokenizer/word_piece.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/utf8.h"
#include "text/unicode.h"

namespace idaten::text {
namespace {

// As `tokenizers` has them, which starts Extension E 256 characters late.
bool is_ideograph(char32_t code) {
  constexpr auto blocks = std::to_array<std::pair<char32_t, char32_t>>({{0x3400, 0x4dbf},
                                                                        {0x4e00, 0x9fff},
                                                                        {0xf900, 0xfaff},
                                                                        {0x20000, 0x2a6df},
                                                                        {0x2a700, 0x2b81f},
                                                                        {0x2b920, 0x2ceaf},
                                                                        {0x2f800, 0x2fa1f}});
  return code >= blocks.front().first && std::ranges::any_of(blocks, [&](const auto& block) {
           return code >= block.first && code <= block.second;
         });
}

bool is_cleaned_away(char32_t code) {
  return code == 0xfffd || (is_control(code) && code != '\t' && code != '\n' && code != '\r');
}

// ASCII's symbols count too.
bool stands_alone(char32_t code) {
  constexpr std::string_view symbols = "$+<=>^`|~";
  return is_punctuation(code) ||
         (code < 0x80 && symbols.find(static_cast<char>(code)) != std::string_view::npos);
}

void for_each_character(std::string_view text, const auto& visit) {
  while (!text.empty()) {
    const Character character = first_character(text);
    visit(character.code, text.substr(0, character.size));
    text.remove_prefix(character.size);
  }
}

}  // namespace

void append_bert_normalized(const BertNormalization& options, std::string_view text,
                            std::string& out) {
  std::string spaced;
  for_each_character(text, [&](char32_t code, std::string_view bytes) {
    if (options.clean && is_cleaned_away(code)) {
      return;
    }
    if (options.space_ideographs && is_ideograph(code)) {
      spaced.append(" ").append(bytes).append(" ");
    } else {
      spaced += options.clean && is_white_space(code) ? " " : bytes;
    }
  });
  if (options.strip_accents) {
    const std::string composed = std::exchange(spaced, {});
    append_nfd(composed, spaced);
  }
  for_each_character(spaced, [&](char32_t code, std::string_view bytes) {
    if (options.strip_accents && is_nonspacing_mark(code)) {
      return;
    }
    if (options.lowercase) {
      append_lowercase(code, out);
    } else {
      out += bytes;
    }
  });
}

WordPieceEncoder::WordPieceEncoder(const Vocabulary& vocabulary)
    : vocabulary_(vocabulary), tokens_(vocabulary.spellings) {
  for (const std::string& spelling : vocabulary.spellings) {
    longest_spelling_ = std::max(longest_spelling_, spelling.size());
  }
}

void WordPieceEncoder::encode(std::string_view text, std::vector<TokenId>& out) const {
  std::string_view word;
  size_t characters = 0;
  const auto end_word = [&] {
    const size_t before = out.size();
    if (characters > vocabulary_.longest_word || !append_pieces(word, out)) {
      out.resize(before);
      out.push_back(*vocabulary_.unknown);
    }
    word = {};
    characters = 0;
  };
  for_each_character(text, [&](char32_t code, std::string_view bytes) {
    const bool is_alone = stands_alone(code);
    if (is_alone || is_white_space(code)) {
      end_word();
      if (!is_alone) {
        return;
      }
    }
    word = word.empty() ? bytes : std::string_view(word.data(), word.size() + bytes.size());
    ++characters;
    if (is_alone) {
      end_word();
    }
  });
  end_word();
}

// False if some part of the word has no piece.
bool WordPieceEncoder::append_pieces(std::string_view word, std::vector<TokenId>& out) const {
  std::string piece;
  for (std::string_view mark; !word.empty(); mark = continuation_mark) {
    piece.assign(mark).append(word.substr(0, longest_spelling_));
    std::optional<TokenId> token;
    for (; piece.size() > mark.size(); piece.pop_back()) {
      const size_t end = piece.size() - mark.size();
      // A damaged vocabulary may spell a part of a character.
      const bool cuts_character = end < word.size() && is_continuation(word[end]);
      token = cuts_character ? std::nullopt : tokens_.find(piece);
      if (token) {
        break;
      }
    }
    if (!token) {
      return false;
    }
    out.push_back(*token);
    word.remove_prefix(piece.size() - mark.size());
  }
  return true;
}

}  // namespace idaten::text
