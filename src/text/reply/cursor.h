// Matches markup in a text whose end may be still to come.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>

#include "text/reply/call_syntax.h"

namespace idaten::text {

// A match that fails leaves the position alone. Unless the cursor has starved, no further text
// could have changed any of its answers.
class Cursor {
 public:
  explicit Cursor(std::string_view text) : text_(text) {}

  size_t position() const { return position_; }
  void go_back(size_t position) { position_ = position; }
  bool starved() const { return starved_; }

  bool sees(char byte) { return has_more() && text_[position_] == byte; }

  bool take_text(std::string_view text) {
    return take_each(text, [&](char byte) { return take_byte(byte); });
  }

  bool take_pattern(std::string_view pattern) {
    return take_each(pattern, [&](char symbol) {
      return symbol == ' '   ? take_space()
             : symbol == '#' ? take_alphanumeric()
                             : take_byte(symbol == '~' ? ' ' : symbol);
    });
  }

  bool take(const Patterns& patterns) {
    return std::ranges::any_of(patterns, [&](auto pattern) { return take_pattern(pattern); });
  }

 private:
  // Bounds what is held back and scanned again, and so keeps parsing linear.
  static constexpr size_t max_space_bytes = 128;

  template <typename Take>
  bool take_each(std::string_view symbols, Take take_one) {
    const size_t start = position_;
    const bool matches = std::ranges::all_of(symbols, take_one);
    position_ = matches ? position_ : start;
    return matches;
  }

  bool has_more() {
    starved_ |= position_ == text_.size();
    return position_ < text_.size();
  }

  bool advance_if(bool matches) {
    position_ += matches ? 1 : 0;
    return matches;
  }

  bool take_byte(char byte) { return advance_if(sees(byte)); }

  bool take_alphanumeric() {
    const char byte = has_more() ? text_[position_] : '\0';
    const int letter = byte | 0x20;
    return advance_if((byte >= '0' && byte <= '9') || (letter >= 'a' && letter <= 'z'));
  }

  bool take_space() {
    const size_t limit = position_ + max_space_bytes;
    while (position_ < limit && has_more() && white_space.find(text_[position_]) != text_.npos) {
      ++position_;
    }
    return true;
  }

  std::string_view text_;
  size_t position_ = 0;
  bool starved_ = false;
};

}  // namespace idaten::text
