#include "text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/utf8.h"

namespace idaten::text {
namespace {

using Status = Character::Status;

constexpr char32_t replacement_character = 0xfffd;

constexpr bool within(char32_t code, char32_t first, char32_t last) {
  return code >= first && code <= last;
}

bool has_category(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  return within(utf8proc_category(static_cast<utf8proc_int32_t>(code)), first, last);
}

bool may_combine(char32_t code) {
  const bool is_hangul_vowel_or_final = within(code, 0x1161, 0x11c2) && code != 0x11a7;
  return code >= 0x300 && (is_hangul_vowel_or_final ||
                           has_category(code, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME));
}

int combining_class(utf8proc_int32_t code) {
  return utf8proc_get_property(code)->combining_class;
}

constexpr auto canonical = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE);

// utf8proc_NFD does all this in one call, but sorts a run of marks in quadratic time.
void decompose(std::string_view cluster, std::vector<utf8proc_int32_t>& codes) {
  codes.clear();
  while (!cluster.empty()) {
    const Character character = first_character(cluster);
    std::array<utf8proc_int32_t, 4> parts{};  // No canonical decomposition is longer.
    const auto count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(character.code),
                                               parts.data(), parts.size(), canonical, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
    cluster.remove_prefix(character.size);
  }
  for (auto marks = codes.begin(); marks != codes.end();) {
    const auto starter = std::ranges::find(marks, codes.end(), 0, combining_class);
    if (starter - marks > 1) {
      std::ranges::stable_sort(marks, starter, {}, combining_class);
    }
    marks = starter == codes.end() ? starter : starter + 1;
  }
}

void compose(std::string_view cluster, std::vector<utf8proc_int32_t>& codes) {
  decompose(cluster, codes);
  const auto count = utf8proc_normalize_utf32(codes.data(), std::ssize(codes), canonical);
  codes.resize(static_cast<size_t>(count));
}

void append_normal_form(std::string_view text, decltype(compose) form, std::string& out) {
  std::vector<utf8proc_int32_t> codes;
  while (!text.empty()) {
    const size_t size = skip_combining(text, 1);
    if (size == 1) {
      out += text[0];
    } else {
      form(text.substr(0, size), codes);
      for (const utf8proc_int32_t code : codes) {
        append_character(static_cast<char32_t>(code), out);
      }
    }
    text.remove_prefix(size);
  }
}

}  // namespace

// utf8proc_iterate tells neither the size of an invalid sequence nor whether it is only truncated.
Character first_character(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) {
    return {lead, 1};
  }
  if (!within(lead, 0xc2, 0xf4)) {
    return {replacement_character, 1, Status::Invalid};
  }
  const uint8_t size = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  // The second byte's range excludes overlong forms, surrogates and codes above U+10FFFF.
  uint8_t lowest = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  uint8_t highest = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  char32_t code = lead & (0x7fU >> size);
  for (uint8_t index = 1; index < size; ++index) {
    if (index == text.size()) {
      return {replacement_character, index, Status::Truncated};
    }
    const auto byte = static_cast<uint8_t>(text[index]);
    if (!within(byte, lowest, highest)) {
      return {replacement_character, index, Status::Invalid};
    }
    code = (code << 6) | (byte & 0x3fU);
    lowest = 0x80;
    highest = 0xbf;
  }
  return {code, size};
}

Character last_character(std::string_view text) {
  size_t start = text.size() - 1;
  while (start > 0 && is_continuation(text[start])) {
    --start;
  }
  return first_character(text.substr(start));
}

void append_character(char32_t code, std::string& out) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes.data());
  out.append(reinterpret_cast<const char*>(bytes.data()), static_cast<size_t>(size));
}

bool is_valid_utf8(std::string_view text) {
  while (!text.empty()) {
    const Character character = first_character(text);
    if (character.status != Status::Valid) {
      return false;
    }
    text.remove_prefix(character.size);
  }
  return true;
}

void append_repaired(std::string_view bytes, std::string& out) {
  while (!bytes.empty()) {
    const Character character = first_character(bytes);
    append_character(character.code, out);
    bytes.remove_prefix(character.size);
  }
}

size_t truncated_suffix_size(std::string_view bytes) {
  for (size_t size = 1; size <= std::min<size_t>(3, bytes.size()); ++size) {
    if (first_character(bytes.substr(bytes.size() - size)).status == Status::Truncated) {
      return size;
    }
  }
  return 0;
}

bool is_white_space(char32_t code) {
  return within(code, '\t', '\r') || code == 0x85 ||
         has_category(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_word_character(char32_t code) {
  const bool is_joiner = within(code, 0x200c, 0x200d);
  const bool is_enclosed_letter = within(code, 0x24b6, 0x24e9) || within(code, 0x1f130, 0x1f149) ||
                                  within(code, 0x1f150, 0x1f169) || within(code, 0x1f170, 0x1f189);
  // Letters, marks, decimal digits and letter-like numbers are adjacent in the enumeration.
  return has_category(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL) ||
         has_category(code, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PC) || is_joiner ||
         is_enclosed_letter;
}

bool is_control(char32_t code) {
  return has_category(code, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO);
}

bool is_punctuation(char32_t code) {
  return has_category(code, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO);
}

bool is_nonspacing_mark(char32_t code) {
  return has_category(code, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_MN);
}

void append_lowercase(char32_t code, std::string& out) {
  append_character(static_cast<char32_t>(utf8proc_tolower(static_cast<utf8proc_int32_t>(code))),
                   out);
  if (code == 0x130) {  // The one letter that becomes two characters: it keeps its dot.
    append_character(0x307, out);
  }
}

size_t skip_combining(std::string_view text, size_t position) {
  while (position < text.size()) {
    const Character character = first_character(text.substr(position));
    if (!is_continuation(text[position]) && !may_combine(character.code)) {
      break;
    }
    position += character.size;
  }
  return position;
}

void append_nfc(std::string_view text, std::string& out) {
  append_normal_form(text, compose, out);
}

void append_nfd(std::string_view text, std::string& out) {
  append_normal_form(text, decompose, out);
}

}  // namespace idaten::text
