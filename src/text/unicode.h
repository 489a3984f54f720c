// UTF-8 decoding that tolerates any bytes, and the Unicode properties that tokenizers need.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace idaten::text {

struct Character {
  enum class Status : uint8_t { Valid, Invalid, Truncated };

  char32_t code = 0;  // U+FFFD unless valid.
  uint8_t size = 0;   // If not valid, the bytes that could start a character, and at least one.
  Status status = Status::Valid;
};

// `text` is not empty.
Character first_character(std::string_view text);
// `text` is valid UTF-8, and not empty.
Character last_character(std::string_view text);

void append_character(char32_t code, std::string& out);

bool is_valid_utf8(std::string_view text);
// Appends `bytes` with U+FFFD for each invalid sequence, counted as the Unicode standard advises.
void append_repaired(std::string_view bytes, std::string& out);
// How many bytes at the end are the start of a character that more bytes could complete.
size_t truncated_suffix_size(std::string_view bytes);

bool is_white_space(char32_t code);
// What \w matches according to Unicode's standard for regular expressions.
bool is_word_character(char32_t code);
// These three go by general category: Cc, Cf and Co; P; and Mn.
bool is_control(char32_t code);
bool is_punctuation(char32_t code);
bool is_nonspacing_mark(char32_t code);
// Of a character on its own, so a final sigma is like any other.
void append_lowercase(char32_t code, std::string& out);

// Where the characters that may combine with what precedes `position` end. Neither repairing nor
// NFC minds if a text is cut there.
size_t skip_combining(std::string_view text, size_t position);
// Append Normalization Form C or D of `text`, which is valid UTF-8.
void append_nfc(std::string_view text, std::string& out);
void append_nfd(std::string_view text, std::string& out);

}  // namespace idaten::text
