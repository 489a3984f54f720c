#include "text/chat/strings.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/error.h"
#include "text/unicode.h"

namespace idaten::text::jinja {
namespace {

constexpr size_t max_character_size = 4;

// The character at one end of a text that is not empty.
Character character_on(std::string_view text, Side side) {
  if (side == Side::Left) {
    return character_at(text, 0);
  }
  for (size_t size = std::min(text.size(), max_character_size); size > 1; --size) {
    if (const Character last = character_at(text, text.size() - size); last.size == size) {
      return last;
    }
  }
  return character_at(text, text.size() - 1);
}

std::string_view part(std::string_view text, ByteRange range) {
  return text.substr(range.begin, range.end - range.begin);
}

// Removes `size` bytes from one end of `range`, and returns them.
ByteRange take(ByteRange& range, size_t size, Side side) {
  if (side == Side::Left) {
    range.begin += size;
    return {range.begin - size, range.begin};
  }
  range.end -= size;
  return {range.end, range.end + size};
}

// The bytes at one end of `text` whose characters all satisfy `accepts`.
template <typename Predicate>
size_t run_size(std::string_view text, Side side, Predicate accepts) {
  ByteRange rest{0, text.size()};
  while (rest.begin < rest.end) {
    const Character next = character_on(part(text, rest), side);
    if (!accepts(next.code)) {
      break;
    }
    take(rest, next.size, side);
  }
  return text.size() - (rest.end - rest.begin);
}

bool in_categories(int32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(code);
  return category >= first && category <= last;
}

bool is_line_break(int32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1c && code <= 0x1e) || code == 0x85 ||
         code == 0x2028 || code == 0x2029;
}

// utf8proc maps one character to one, but its case folding knows that "ß" is two letters.
std::string to_upper(int32_t code) {
  std::array<utf8proc_int32_t, 4> folded{};
  const auto count = utf8proc_decompose_char(code, folded.data(), folded.size(), UTF8PROC_CASEFOLD,
                                             /*last_boundclass=*/nullptr);
  if (count < 2 || !is_lower(code)) {
    return encode_utf8(utf8proc_toupper(code));
  }
  std::string result;
  for (const int32_t letter : std::span(folded).first(static_cast<size_t>(count))) {
    result += encode_utf8(utf8proc_toupper(letter));
  }
  return result;
}

bool is_cased(int32_t code) {
  return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LT);
}

bool wants_upper(Casing casing, std::optional<int32_t> previous) {
  switch (casing) {
    case Casing::Lower:
      return false;
    case Casing::Upper:
      return true;
    case Casing::Capitalized:
      return !previous;
    case Casing::Title:
      return !previous || !is_cased(*previous);
    case Casing::SpacedTitle:
      return !previous || is_space(*previous) ||
             std::u32string_view(U"-({[<").find(static_cast<char32_t>(*previous)) != not_found;
  }
  return false;
}

}  // namespace

Character character_at(std::string_view text, size_t offset) {
  Budget::spend_characters(1);
  const auto [code, size, status] = first_character(text.substr(offset));
  return {static_cast<int32_t>(code), status == text::Character::Status::Valid ? size : size_t{1}};
}

size_t count_characters(std::string_view text) {
  size_t count = 0;
  for (size_t offset = 0; offset < text.size(); offset += character_at(text, offset).size) {
    ++count;
  }
  return count;
}

size_t skip_characters(std::string_view text, size_t offset, size_t count) {
  for (; count > 0 && offset < text.size(); --count) {
    offset += character_at(text, offset).size;
  }
  return offset;
}

std::string encode_utf8(int32_t code) {
  std::string bytes;
  append_character(static_cast<char32_t>(code), bytes);
  return bytes;
}

bool is_space(int32_t code) {
  return code == '\t' || code == 0x1f || is_line_break(code) ||
         utf8proc_category(code) == UTF8PROC_CATEGORY_ZS;
}

bool is_letter(int32_t code) {
  return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool is_digit(int32_t code) {
  return utf8proc_category(code) == UTF8PROC_CATEGORY_ND;
}

bool is_lower(int32_t code) {
  return utf8proc_category(code) == UTF8PROC_CATEGORY_LL;
}

bool is_upper(int32_t code) {
  return utf8proc_category(code) == UTF8PROC_CATEGORY_LU;
}

bool is_printable(int32_t code) {
  return code == ' ' || in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

// string_view::find can take size x size comparisons, so each candidate is charged.
size_t find(std::string_view text, std::string_view needle, Side side) {
  if (needle.size() > text.size()) {
    return not_found;
  }
  if (needle.empty()) {
    return side == Side::Left ? 0 : text.size();
  }
  ByteRange starts{0, text.size() - needle.size() + 1};
  while (true) {
    const std::string_view window = part(text, starts);
    const size_t hit = side == Side::Left ? window.find(needle[0]) : window.rfind(needle[0]);
    if (hit == not_found) {
      Budget::spend_bytes(window.size() * (side == Side::Left ? 1 : 4));
      return not_found;
    }
    const size_t offset = starts.begin + hit;
    const size_t passed = side == Side::Left ? hit + 1 : window.size() - hit;
    Budget::spend_characters(2);
    Budget::spend_bytes(passed * (side == Side::Left ? 1 : 4) + needle.size());
    if (text.substr(offset).starts_with(needle)) {
      return offset;
    }
    take(starts, passed, side);
  }
}

ByteRange stripped(std::string_view text, Side side, std::optional<std::string_view> characters) {
  const auto is_unwanted = [&](int32_t code) {
    return characters ? find(*characters, encode_utf8(code)) != not_found : is_space(code);
  };
  ByteRange rest{0, text.size()};
  for (const Side end : {Side::Left, Side::Right}) {
    if (side == end || side == Side::Both) {
      take(rest, run_size(part(text, rest), end, is_unwanted), end);
    }
  }
  return rest;
}

Vector<ByteRange> split(std::string_view text, std::optional<std::string_view> separator,
                        size_t max_cuts, Side side) {
  if (separator && separator->empty()) {
    fail(ErrorCode::InvalidArgument, "the separator is empty");
  }
  Vector<ByteRange> pieces;
  ByteRange rest{0, text.size()};
  const auto skip_space = [&] { take(rest, run_size(part(text, rest), side, is_space), side); };
  if (separator) {
    while (pieces.size() < max_cuts) {
      const size_t hit = find(part(text, rest), *separator, side);
      if (hit == not_found) {
        break;
      }
      const size_t after = rest.end - rest.begin - hit - separator->size();
      pieces.push_back(take(rest, side == Side::Left ? hit : after, side));
      take(rest, separator->size(), side);
    }
  } else {
    for (skip_space(); rest.begin < rest.end && pieces.size() < max_cuts; skip_space()) {
      pieces.push_back(take(rest, run_size(part(text, rest), side, std::not_fn(is_space)), side));
    }
  }
  if (separator || rest.begin < rest.end) {
    pieces.push_back(rest);
  }
  if (side == Side::Right) {
    std::ranges::reverse(pieces);
  }
  return pieces;
}

Vector<ByteRange> split_lines(std::string_view text, bool keep_ends) {
  Vector<ByteRange> lines;
  for (size_t begin = 0; begin < text.size();) {
    const size_t end = begin + run_size(text.substr(begin), Side::Left, std::not_fn(is_line_break));
    const size_t next = skip_characters(text, end, text.substr(end).starts_with("\r\n") ? 2 : 1);
    lines.push_back({begin, keep_ends ? next : end});
    begin = next;
  }
  return lines;
}

Text replace(const Text& text, std::string_view old, const Text& replacement, size_t max_count) {
  Text result;
  size_t copied = 0;
  for (size_t from = 0; max_count > 0; --max_count) {
    const size_t hit = find(text.view().substr(from), old);
    if (hit == not_found) {
      break;
    }
    result.append(text, {copied, from + hit});
    result.append(replacement);
    copied = from + hit + old.size();
    if (copied == text.size()) {
      break;
    }
    // The empty string occurs once between every two characters.
    from = skip_characters(text.view(), copied, old.empty() ? 1 : 0);
  }
  result.append(text, {copied, text.size()});
  return result;
}

Text translate(const Text& text, const std::function<std::optional<std::string>(int32_t)>& rule) {
  Text result;
  size_t copied = 0;
  for (size_t offset = 0; offset < text.size();) {
    const Character character = character_at(text.view(), offset);
    Budget::spend_characters(1);
    if (const std::optional<std::string> replacement = rule(character.code)) {
      result.append(text, {copied, offset});
      result.append(*replacement, text.origin_at(offset));
      copied = offset + character.size;
    }
    offset += character.size;
  }
  result.append(text, {copied, text.size()});
  return result;
}

Text change_case(const Text& text, Casing casing) {
  std::optional<int32_t> previous;
  return translate(text, [&](int32_t code) -> std::optional<std::string> {
    const bool upper = wants_upper(casing, std::exchange(previous, code));
    if (!is_cased(code) || (upper ? is_upper(code) : is_lower(code))) {
      return std::nullopt;
    }
    return upper ? to_upper(code) : encode_utf8(utf8proc_tolower(code));
  });
}

Text escape_html(const Text& text) {
  return translate(text, [](int32_t code) -> std::optional<std::string> {
    switch (code) {
      case '&':
        return "&amp;";
      case '<':
        return "&lt;";
      case '>':
        return "&gt;";
      case '"':
      case '\'':
        return formatted("&#{};", code);
      default:
        return std::nullopt;
    }
  });
}

}  // namespace idaten::text::jinja
