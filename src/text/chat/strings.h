// Python's string algorithms over UTF-8. An invalid byte counts as one character and is kept.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "text/chat/marked_text.h"

namespace idaten::text::jinja {

inline constexpr size_t not_found = std::string_view::npos;

struct Character {
  int32_t code;  // U+FFFD for an invalid byte.
  size_t size;
};

Character character_at(std::string_view text, size_t offset);
size_t count_characters(std::string_view text);
// The offset of the character `count` places after the one at `offset`, or the size of `text`.
size_t skip_characters(std::string_view text, size_t offset, size_t count);
std::string encode_utf8(int32_t code);

bool is_space(int32_t code);
bool is_letter(int32_t code);
bool is_digit(int32_t code);
bool is_lower(int32_t code);
bool is_upper(int32_t code);
bool is_printable(int32_t code);

enum class Side { Left, Right, Both };

// The offset of the first occurrence seen from `side`, or not_found.
size_t find(std::string_view text, std::string_view needle, Side side = Side::Left);

// What is left of `text` without `characters`, or else without white space, at its ends.
ByteRange stripped(std::string_view text, Side side,
                   std::optional<std::string_view> characters = {});

// The pieces between at most `max_cuts` separators, or else runs of white space, cut from `side`.
Vector<ByteRange> split(std::string_view text, std::optional<std::string_view> separator,
                        size_t max_cuts, Side side = Side::Left);
Vector<ByteRange> split_lines(std::string_view text, bool keep_ends);

Text replace(const Text& text, std::string_view old, const Text& replacement, size_t max_count);

// Replaces each character for which `rule` gives a string, which inherits the character's origin.
Text translate(const Text& text, const std::function<std::optional<std::string>(int32_t)>& rule);

enum class Casing {
  Lower,
  Upper,
  Capitalized,
  Title,        // str.title: a word is a run of cased letters.
  SpacedTitle,  // The title filter: a word follows white space, a hyphen or an opening bracket.
};

Text change_case(const Text& text, Casing casing);
Text escape_html(const Text& text);

}  // namespace idaten::text::jinja
