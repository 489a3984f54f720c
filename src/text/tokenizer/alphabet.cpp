#include "text/tokenizer/alphabet.h"

#include <array>
#include <charconv>

#include "base/utf8.h"
#include "text/tokenizer/word_piece.h"
#include "text/unicode.h"

namespace idaten::text {
namespace {

// Visible Latin-1 characters stand for themselves. The other 68 bytes take the codes from U+0100.
struct ByteLevelTables {
  std::array<char16_t, 256> code_of{};
  std::array<std::optional<uint8_t>, 256 + 68> byte_of{};
};

constexpr ByteLevelTables byte_level = [] {
  ByteLevelTables tables;
  char16_t spare = 0x100;
  for (char16_t byte = 0; byte < 0x100; ++byte) {
    const bool is_visible = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    tables.code_of[byte] = is_visible ? byte : spare++;
    tables.byte_of[tables.code_of[byte]] = std::optional(static_cast<uint8_t>(byte));
  }
  return tables;
}();

// A spelling with a character from outside the alphabet stands for itself. The alphabet's own take
// one or two bytes, which is quicker to decode here than in general.
void append_byte_level(std::string_view spelling, std::string& out) {
  const size_t start = out.size();
  out += spelling;
  char* const bytes = out.data() + start;
  size_t size = 0;
  for (size_t at = 0; at < spelling.size(); ++at) {
    size_t code = static_cast<uint8_t>(spelling[at]);
    if (code >= 0x80) {
      const bool is_pair = code >= 0xc2 && code < 0xe0 && at + 1 < spelling.size() &&
                           is_continuation(spelling[at + 1]);
      code = is_pair ? (code & 0x1f) << 6 | (spelling[++at] & 0x3f) : byte_level.byte_of.size();
    }
    if (code >= byte_level.byte_of.size() || !byte_level.byte_of[code]) {
      spelling.copy(bytes, size);
      return;
    }
    bytes[size++] = static_cast<char>(*byte_level.byte_of[code]);
  }
  out.erase(start + size);
}

void append_replaced(std::string_view text, std::string_view from, std::string_view to,
                     std::string& out) {
  for (size_t found = text.find(from); found != std::string_view::npos; found = text.find(from)) {
    out.append(text.substr(0, found)).append(to);
    text.remove_prefix(found + from.size());
  }
  out += text;
}

}  // namespace

void append_spelled(Alphabet alphabet, std::string_view text, std::string& out) {
  if (alphabet == Alphabet::SentencePiece) {
    append_replaced(text, " ", space_mark, out);
    return;
  }
  for (const char byte : text) {
    const char16_t code = byte_level.code_of[static_cast<uint8_t>(byte)];
    if (code < 0x80) {
      out += byte;
    } else {
      append_character(code, out);
    }
  }
}

void append_printed(const Vocabulary& vocabulary, TokenId id, std::string& out) {
  const std::string& spelling = vocabulary.spellings[id];
  const TokenKind kind = vocabulary.kinds[id];
  if (kind == TokenKind::Control || kind == TokenKind::Unused) {
    return;
  }
  if (const auto byte = kind == TokenKind::Byte ? named_byte(spelling) : std::nullopt) {
    out += static_cast<char>(*byte);
  } else if (vocabulary.alphabet == Alphabet::SentencePiece) {
    append_replaced(spelling, space_mark, " ", out);
  } else if (vocabulary.alphabet == Alphabet::WordPiece) {
    out += spelling.starts_with(continuation_mark) ? spelling.substr(continuation_mark.size())
                                                   : ' ' + spelling;
  } else if (kind == TokenKind::UserDefined) {
    out += spelling;
  } else {
    append_byte_level(spelling, out);
  }
}

std::optional<uint8_t> named_byte(std::string_view spelling) {
  uint8_t byte = 0;
  if (spelling.size() == 6 && spelling.starts_with("<0x") && spelling.ends_with('>') &&
      std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr == &spelling[5]) {
    return byte;
  }
  return std::nullopt;
}

}  // namespace idaten::text
